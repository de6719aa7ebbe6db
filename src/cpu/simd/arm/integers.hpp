// The NEON part of cpu/simd/integers.hpp. Its packs keep their order.
#pragma once

namespace primlet::cpu::PRIMLET_TIER {

PRIMLET_INLINE vint extend(raw<std::uint16_t, lanes> narrow) {
    return bits_as<vint>(vmovl_u16(bits_as<uint16x4_t>(narrow)));
}

/// Four bytes are no register's worth, so they travel as one word.
template <class Bytes>
PRIMLET_INLINE uint8x16_t in_first_lane(Bytes narrow) {
    return bits_as<uint8x16_t>(vdupq_n_u32(bits_as<std::uint32_t>(narrow)));
}

// TBL gives 0 for an index that is out of range.
PRIMLET_INLINE vint extend(raw<std::uint8_t, lanes> narrow) {
    return bits_as<vint>(vqtbl1q_u8(in_first_lane(narrow), bits_as<uint8x16_t>(vint{0, 1, 2, 3} - 0x100)));
}
PRIMLET_INLINE vint extend(raw<std::int8_t, lanes> narrow) {
    return bits_as<vint>(vqtbl1q_u8(in_first_lane(narrow), bits_as<uint8x16_t>(vint{0, 1, 2, 3} << 24))) >> 24;
}

PRIMLET_INLINE raw<std::uint16_t, lanes> extend_to_halves(raw<std::int8_t, lanes> bytes) {
    return bits_as<raw<std::uint16_t, lanes>>(
        vget_low_s16(vmovl_s8(vget_low_s8(bits_as<int8x16_t>(in_first_lane(bytes))))));
}

PRIMLET_INLINE vshort pack(vint a, vint b) {
    return bits_as<vshort>(vqmovn_high_s32(vqmovn_s32(bits_as<int32x4_t>(a)), bits_as<int32x4_t>(b)));
}
PRIMLET_INLINE vbyte pack(vshort a, vshort b) {
    return bits_as<vbyte>(vqmovn_high_s16(vqmovn_s16(bits_as<int16x8_t>(a)), bits_as<int16x8_t>(b)));
}
PRIMLET_INLINE vbyte pack_unsigned(vshort a, vshort b) {
    return bits_as<vbyte>(vqmovun_high_s16(vqmovun_s16(bits_as<int16x8_t>(a)), bits_as<int16x8_t>(b)));
}
PRIMLET_INLINE vshort in_order(vshort packed) { return packed; }
PRIMLET_INLINE vbyte in_order(vbyte packed) { return packed; }

PRIMLET_INLINE vint dot_halves(vint pairs, std::int16_t weight) {
    const auto words = bits_as<int32x4_t>(pairs);
    return bits_as<vint>(vmlal_n_s16(vshrq_n_s32(words, 16), vmovn_s32(words), weight));
}

PRIMLET_INLINE vfloat half_to_float(raw<std::uint16_t, lanes> halves) {
    return vcvt_f32_f16(bits_as<float16x4_t>(halves));
}

PRIMLET_INLINE raw<std::uint16_t, lanes> float_to_half(vfloat value) {
    return bits_as<raw<std::uint16_t, lanes>>(vcvt_f16_f32(value));
}

} // namespace primlet::cpu::PRIMLET_TIER
