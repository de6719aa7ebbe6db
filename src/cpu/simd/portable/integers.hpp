// The portable part of cpu/simd/integers.hpp.
#pragma once

namespace primlet::cpu::PRIMLET_TIER {

template <class Narrow>
PRIMLET_INLINE vint extend(Narrow narrow) {
    return __builtin_convertvector(narrow, vint);
}

PRIMLET_INLINE raw<std::uint16_t, lanes> extend_to_halves(raw<std::int8_t, lanes> bytes) {
    return __builtin_convertvector(bytes, raw<std::uint16_t, lanes>);
}

template <class Narrow, class Raw>
PRIMLET_INLINE raw<Narrow> pack_between(Raw a, Raw b, std::int16_t low, std::int16_t high) {
    const auto narrowed = [=](Raw wide) {
        wide = wide < low ? low : wide;
        return __builtin_convertvector(wide > high ? high : wide, raw<Narrow, lanes_of<Narrow> / 2>);
    };
    return join(narrowed(a), narrowed(b));
}

PRIMLET_INLINE vshort pack(vint a, vint b) { return pack_between<std::int16_t>(a, b, INT16_MIN, INT16_MAX); }
PRIMLET_INLINE vbyte pack(vshort a, vshort b) { return pack_between<std::uint8_t>(a, b, INT8_MIN, INT8_MAX); }
PRIMLET_INLINE vbyte pack_unsigned(vshort a, vshort b) { return pack_between<std::uint8_t>(a, b, 0, UINT8_MAX); }
PRIMLET_INLINE vshort in_order(vshort packed) { return packed; }
PRIMLET_INLINE vbyte in_order(vbyte packed) { return packed; }

PRIMLET_INLINE vint dot_halves(vint pairs, std::int16_t weight) {
    return (((pairs & 0xFFFF) ^ 0x8000) - 0x8000) * weight + (pairs >> 16);
}

PRIMLET_INLINE vfloat half_to_float(raw<std::uint16_t, lanes> halves) {
    const vint size = extend(halves) & 0x7FFF;
    const vint normal = (size << 13) + (112 << 23);
    const auto subnormal = bits_as<vint>(__builtin_convertvector(size, raw<float>) * 0x1p-24F);
    const vint magnitude = size >= 0x7C00 ? normal | 0x7F800000 : size < 0x400 ? subnormal : normal;
    return bits_as<vfloat>(extend(halves) > 0x7FFF ? magnitude | INT32_MIN : magnitude);
}

PRIMLET_INLINE raw<std::uint16_t, lanes> float_to_half(vfloat value) {
    const vint size = bits_as<vint>(value) & INT32_MAX;
    const vint limited = size > 0x47800000 ? 0x47800000 : size; // 65536 becomes infinity.
    const vint exponent = limited < 113 << 23 ? 113 << 23 : limited & 0x7F800000;
    // Adding 2^13 times its power of two rounds it to 11 bits, and leaves them at the bottom.
    const vint rounded = bits_as<vint>(bits_as<vfloat>(limited) + bits_as<vfloat>(exponent) * 0x1p13F) & 0xFFF;
    const vint code = size > 0x7F800000 ? 0x7E00 : rounded + (exponent >> 13) - (113 << 10);
    return __builtin_convertvector(code | (bits_as<vint>(value) >> 16 & 0x8000), raw<std::uint16_t, lanes>);
}

} // namespace primlet::cpu::PRIMLET_TIER
