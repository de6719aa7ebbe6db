// What both kinds of kernel do to scores.
#pragma once

#include "cpu/attention/kernels.hpp"
#include "cpu/simd/math.hpp"

namespace primlet::cpu::PRIMLET_TIER {

constexpr float minus_infinity = -__builtin_inff();

/// Where a max starts. It is finite, so that a query with no key has weights of 0 rather than NaN.
constexpr float least_max = -__FLT_MAX__;

PRIMLET_INLINE vfloat masked(vfloat scores, vfloat mask, bool is_boolean) {
    return is_boolean ? xsimd::select(mask == vfloat(0.0F), vfloat(minus_infinity), scores) : scores + mask;
}

PRIMLET_INLINE vfloat divided(vfloat total, vfloat sum) {
    return xsimd::select(sum == vfloat(0.0F), sum, total * (vfloat(1.0F) / sum));
}

} // namespace primlet::cpu::PRIMLET_TIER
