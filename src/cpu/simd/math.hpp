// Elementary functions of float vectors. The polynomials are weighted minimax fits; errors are in units of 2^-24.
#pragma once

#include "cpu/simd/raw.hpp"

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

/// Adding this to a whole number from -127 to 127 leaves the exponent of 2 to that power in the lowest bits.
constexpr float exponent_shift = rounding_shift + 127;

PRIMLET_INLINE vfloat power_of_two(vfloat shifted) {
    return bits_as<vfloat>(bits_as<raw<std::uint32_t>>(shifted) << 23);
}

/// 2^x for x in [-126, 0].
PRIMLET_INLINE vfloat exp2_in_range(vfloat x) {
    const vfloat shifted = x + exponent_shift;
    return exp2_near_zero(x - (shifted - exponent_shift)) * power_of_two(shifted);
}

/// With a relative error under 3.5.
PRIMLET_INLINE vfloat exp(vfloat x) {
    x = at_least(at_most(x, vfloat(89.0F)), vfloat(-110.0F));
    const vfloat whole = mul_add(x, vfloat(1.44269504F), vfloat(rounding_shift)) - rounding_shift;
    // ln 2 in two parts. The first has few bits, so its product is exact without fusing.
    const vfloat rest = mul_add(whole, vfloat(2.12194440e-4F), mul_add(whole, vfloat(-0.693359375F), x));
    const vfloat power = polynomial(rest, 0.0082903197F, 0.0418979488F, 0.166676357F, 0.499991506F, 0.999999702F, 1.0F);
    return times_power_of_two(power, whole);
}

/// e^x for x <= 88, or NaN, in fewer steps. It is 0 below the least normal number, and its relative error is under
/// 4 + |x| / 4 where multiply-add is fused. That is what softmax and the activations need.
PRIMLET_INLINE vfloat quick_exp(vfloat x) {
    const vfloat log2_e(1.44269504F);
    x = at_least(x, vfloat(-88.0F));
    const vfloat shifted = mul_add(x, log2_e, vfloat(exponent_shift));
    return exp2_near_zero(mul_add(x, log2_e, vfloat(exponent_shift) - shifted)) * power_of_two(shifted);
}

PRIMLET_INLINE vdouble quick_exp(vdouble x) { return xsimd::exp(x); }

/// With a relative error under 3.
PRIMLET_INLINE vfloat log(vfloat x) {
    const vfloat zero(0.0F);
    const auto is_tiny = x < vfloat(0x1p-126F);
    const auto bits = bits_as<raw<std::uint32_t>>(xsimd::select(is_tiny, x * 0x1p23F, x));
    // x = 2^exponent * (1 + rest), where 1 + rest lies between the square roots of 1/2 and of 2.
    const auto above = (bits - 0x3F3504F3) & 0xFF800000;
    const vfloat exponent = to_float(bits_as<vint>(above) >> 23) - xsimd::select(is_tiny, vfloat(23.0F), zero);
    const vfloat rest = bits_as<vfloat>(bits - above) - 1.0F;
    const vfloat curve = polynomial(rest, 0.0873491168F, -0.14307642F, 0.149180025F, -0.165704951F, 0.199620679F,
                                    -0.250017554F, 0.333339512F, -0.499999911F);
    const vfloat usual = mul_add(exponent, vfloat(0.693147181F), mul_add(curve, rest * rest, rest));
    const vfloat infinity(__builtin_inff());
    return xsimd::select(x > zero, xsimd::select(x == infinity, x, usual),
                         xsimd::select(x == zero, -infinity, vfloat(__builtin_nanf(""))));
}

} // namespace primlet::cpu::PRIMLET_TIER
