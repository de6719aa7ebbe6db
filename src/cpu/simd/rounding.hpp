// Rounds floats to the nearest even value of a narrower type.
#pragma once

#include "cpu/simd/integers.hpp"
#include "cpu/simd/math.hpp"

namespace primlet::cpu::PRIMLET_TIER {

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

#include PRIMLET_PORT(simd, rounding.hpp)
