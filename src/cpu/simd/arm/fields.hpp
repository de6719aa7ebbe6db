// The NEON part of cpu/simd/fields.hpp.
#pragma once

namespace primlet::cpu::PRIMLET_TIER {

#ifdef __ARM_FEATURE_BF16_VECTOR_ARITHMETIC
constexpr bool has_bf16_rounding = true;
#else
constexpr bool has_bf16_rounding = false;
#endif

/// The high or the low nibble of each byte, times 16. That keeps its sign, and takes one instruction.
PRIMLET_INLINE vint raised_nibbles(vint words, bool high) {
    return bits_as<vint>(high ? bits_as<vbyte>(words) & 0xF0
                              : bits_as<vbyte>(vshlq_n_u8(bits_as<uint8x16_t>(words), 4)));
}

/// TBL moves the field to the top of its lane and clears the rest, and SCVTF shifts it back down as it converts.
template <int Bits>
PRIMLET_INLINE vfloat field_as_float(raw<std::uint32_t> words, int first) {
    const vint bytes = Bits == 4 ? raised_nibbles(bits_as<vint>(words), first % 8 != 0) : bits_as<vint>(words);
    const vint order = (vint{0, 4, 8, 12} + first / 8) << 24 | 0xFFFFFF;
    const uint8x16_t raised = vqtbl1q_u8(bits_as<uint8x16_t>(bytes), bits_as<uint8x16_t>(order));
    return vcvtq_n_f32_s32(bits_as<int32x4_t>(raised), 32 - Bits);
}

} // namespace primlet::cpu::PRIMLET_TIER
