// What both kinds of kernel do to scores.
#pragma once

#include "cpu/attention/kernels.hpp"
#include "cpu/simd/math.hpp"

namespace primlet::cpu::attention::PRIMLET_TIER {

constexpr float minus_infinity = -__builtin_inff();

/// Where a max starts. It is finite, so that a query with no key has weights of 0 rather than NaN.
constexpr float least_max = -__FLT_MAX__;

/// `total`, or NaN where x is not finite.
PRIMLET_INLINE vfloat nan_unless_finite(vfloat x, vfloat total) { return mul_add(x, vfloat(0.0F), total); }

/// A score that has overflowed to -inf would pass for a hidden one. As NaN, it gets its row redone.
PRIMLET_INLINE vfloat checked(vfloat scores) { return nan_unless_finite(scores, scores); }

PRIMLET_INLINE vfloat masked(vfloat scores, vfloat mask, bool is_boolean) {
    return xsimd::select(mask == vfloat(is_boolean ? 0 : minus_infinity), vfloat(minus_infinity),
                         checked(is_boolean ? scores : scores + mask));
}

PRIMLET_INLINE vfloat divided(vfloat total, vfloat sum) {
    return xsimd::select(sum == vfloat(0.0F), sum, total * (vfloat(1.0F) / sum));
}

} // namespace primlet::cpu::attention::PRIMLET_TIER
