// Conversions between types of lane. Those that round go to the nearest even value, unless they say otherwise.
#pragma once

#include "cpu/simd/integers.hpp"
#include "cpu/simd/math.hpp"

namespace primlet::cpu::PRIMLET_TIER {

/// From half a vector of floats or of s32.
template <class Narrow>
PRIMLET_INLINE raw<double> to_double(Narrow narrow) {
    return __builtin_convertvector(narrow, raw<double>);
}

template <class Bytes>
PRIMLET_INLINE auto to_u16(Bytes bytes) {
    using wide = raw<std::uint16_t, sizeof(Bytes)>;
    return __builtin_convertvector(bytes, wide);
}

/// Rounds towards zero, and sets the last bit if anything was lost. Rounding that to fewer bits is as good as rounding
/// once.
template <class Doubles>
PRIMLET_INLINE raw<float, lanes / 2> round_to_odd(Doubles exact) {
    using ints = raw<std::int32_t, lanes / 2>;
    const auto nearest = __builtin_convertvector(exact, raw<float, lanes / 2>);
    const auto back = __builtin_convertvector(nearest, raw<double>);
    const ints went_outwards = __builtin_convertvector(exact < 0 ? back < exact : back > exact, ints);
    const ints inexact = __builtin_convertvector(back != exact, ints);
    return bits_as<raw<float, lanes / 2>>((bits_as<ints>(nearest) + went_outwards) | (inexact & 1));
}

/// Saturates, and makes NaN 0.
template <class Doubles>
    requires std::is_same_v<Doubles, raw<double>>
PRIMLET_INLINE raw<std::int32_t, lanes / 2> round_to_s32(Doubles value) {
    constexpr double shift = 0x1.8p52;  // Adding this rounds to a whole number.
    value = value == value ? value : 0; // NOLINT(misc-redundant-expression): false for NaN
    value = value < double{INT32_MIN} ? double{INT32_MIN} : value;
    value = value > double{INT32_MAX} ? double{INT32_MAX} : value;
    return __builtin_convertvector((value + shift) - shift, raw<std::int32_t, lanes / 2>);
}

template <class Floats>
    requires std::is_same_v<Floats, raw<float>>
PRIMLET_INLINE vint round_to_s32(Floats value) {
    return join(round_to_s32(to_double(half_of<0>(value))), round_to_s32(to_double(half_of<1>(value))));
}

/// Floats with these high halves, and zeros below.
template <class Halves>
PRIMLET_INLINE vfloat from_high_halves(Halves halves) {
    return bits_as<vfloat>(bits_as<raw<std::uint32_t>>(extend(halves)) << 16);
}

/// Leaves each lane's nearest bf16 in its high half, unless it is a NaN with a payload.
template <class Vector>
PRIMLET_INLINE Vector round_high_half(Vector x) {
    const auto bits = bits_as<raw<std::uint32_t>>(x);
    return bits_as<Vector>(bits + 0x7FFF + (bits >> 16 & 1));
}

/// The high 16 bits of each lane, in order.
template <class Vector>
PRIMLET_INLINE vshort high_halves(Vector low, Vector high) {
    return in_order(pack(bits_as<vint>(low) >> 16, bits_as<vint>(high) >> 16));
}

/// False if the tier has no instruction that converts these two to bf16 exactly.
template <class Vector>
PRIMLET_INLINE bool convert_to_bf16(Vector /*low*/, Vector /*high*/, vshort& /*both*/) {
    return false;
}

/// Whole numbers that saturate somewhere beyond the range of a byte. NaN becomes 0.
template <class Vector>
PRIMLET_INLINE vint round_for_byte(Vector x) {
    const Vector number = xsimd::select(xsimd::isnan(x), Vector(0.0F), x);
    const Vector limited = min_or_second(max_or_second(number, Vector(-256.0F)), Vector(256.0F));
    return bits_as<vint>(limited + rounding_shift) - bits_as<std::int32_t>(rounding_shift);
}

} // namespace primlet::cpu::PRIMLET_TIER

#include PRIMLET_PORT(simd, conversions.hpp)
