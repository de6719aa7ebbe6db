// The NEON part of cpu/simd/conversions.hpp.
#pragma once

namespace primlet::cpu::PRIMLET_TIER {

// GCC 12 would widen one lane at a time.
PRIMLET_INLINE raw<double> to_double(raw<float, 2> narrow) { return vcvt_f64_f32(narrow); }
PRIMLET_INLINE raw<double> to_double(raw<std::int32_t, 2> narrow) { return vcvtq_f64_s64(vmovl_s32(narrow)); }
PRIMLET_INLINE raw<std::uint16_t> to_u16(raw<std::uint8_t, 8> bytes) { return vmovl_u8(bytes); }

PRIMLET_INLINE raw<float, 2> round_to_odd(raw<double> exact) { return vcvtx_f32_f64(exact); }
PRIMLET_INLINE raw<std::int32_t, 2> round_to_s32(raw<double> value) { return vqmovn_s64(vcvtnq_s64_f64(value)); }
PRIMLET_INLINE vint round_to_s32(raw<float> value) { return vcvtnq_s32_f32(value); }

PRIMLET_INLINE vfloat from_high_halves(raw<std::uint16_t, lanes> halves) {
    return bits_as<vfloat>(vshll_n_u16(halves, 16));
}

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
