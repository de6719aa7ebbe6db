// The NEON part of cpu/simd/rounding.hpp.
#pragma once

namespace primlet::cpu::PRIMLET_TIER {

PRIMLET_INLINE vfloat round_high_half(vfloat x) {
    const uint32x4_t bits = vreinterpretq_u32_f32(x);
    const uint32x4_t minus_one_if_odd = vtstq_u32(bits, vdupq_n_u32(0x10000));
    return vreinterpretq_f32_u32(vsubq_u32(vaddq_u32(bits, vdupq_n_u32(0x7FFF)), minus_one_if_odd));
}

PRIMLET_INLINE vshort high_halves(vfloat low, vfloat high) {
    return bits_as<vshort>(vuzp2q_u16(vreinterpretq_u16_f32(low), vreinterpretq_u16_f32(high)));
}

#ifdef __ARM_FEATURE_BF16_VECTOR_ARITHMETIC
/// Unlike the products of bf16, BFCVTN obeys FPCR, and so keeps subnormals.
PRIMLET_INLINE bool convert_to_bf16(vfloat low, vfloat high, vshort& both) {
    both = bits_as<vshort>(vcvtq_high_bf16_f32(vcvtq_low_bf16_f32(low), high));
    return true;
}
#endif

PRIMLET_INLINE vint round_for_byte(vfloat x) { return bits_as<vint>(vcvtnq_s32_f32(x)); }

} // namespace primlet::cpu::PRIMLET_TIER
