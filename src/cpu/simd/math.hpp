// Elementary functions of float vectors. The polynomials are weighted minimax fits; errors are in units of 2^-24.
#pragma once

#include "cpu/simd/vector.hpp"

namespace primlet::cpu::PRIMLET_TIER {

/// Horner's rule, from the highest coefficient down.
template <class... Lower>
PRIMLET_INLINE vfloat polynomial(vfloat x, float highest, Lower... lower) {
    vfloat sum(highest);
    ((sum = mul_add(sum, x, vfloat(lower))), ...);
    return sum;
}

/// Adding this to a float below 2^22 rounds it to a whole number.
constexpr float rounding_shift = 12582912.0F;

/// 2^x for x in [-0.5, 0.5], with a relative error under 3.
PRIMLET_INLINE vfloat exp2_near_zero(vfloat x) {
    return polynomial(x, 0.00132647355F, 0.00967151765F, 0.0555073395F, 0.240222424F, 0.693147004F, 1.0F);
}

/// The same for x in [-150, 0].
PRIMLET_INLINE vfloat exp2_in_range(vfloat x) {
    const vfloat whole = (x + rounding_shift) - rounding_shift;
    return times_power_of_two(exp2_near_zero(x - whole), whole);
}

/// e^x for x <= 0, with a relative error under 3.5. It is 0 from -104 down, and NaN for NaN.
PRIMLET_INLINE vfloat exp_of_nonpositive(vfloat x) {
    x = max_or_second(vfloat(-110.0F), x);
    const vfloat whole = mul_add(x, vfloat(1.44269504F), vfloat(rounding_shift)) - rounding_shift;
    // ln 2 in two parts. The first has few bits, so its product is exact without fusing.
    const vfloat rest = mul_add(whole, vfloat(2.12194440e-4F), mul_add(whole, vfloat(-0.693359375F), x));
    const vfloat power = polynomial(rest, 0.0082903197F, 0.0418979488F, 0.166676357F, 0.499991506F, 0.999999702F, 1.0F);
    return times_power_of_two(power, whole);
}

} // namespace primlet::cpu::PRIMLET_TIER
