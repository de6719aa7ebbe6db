// The NEON part of cpu/simd/vector.hpp.
#pragma once

#include <arm_neon.h>

namespace primlet::cpu::PRIMLET_TIER {

using arch = xsimd::neon64;
using vfloat = xsimd::batch<float, arch>;

} // namespace primlet::cpu::PRIMLET_TIER

// xsimd refines estimates for these two, as 32-bit Arm must. That rounds wrongly, and gives NaN for some infinities.
template <>
inline auto primlet::cpu::PRIMLET_TIER::vfloat::operator/=(const batch& other) noexcept -> batch& {
    return *this = vdivq_f32(data, other.data);
}

template <>
inline auto xsimd::sqrt(const batch<float, neon64>& self) noexcept -> batch<float, neon64> {
    return vsqrtq_f32(self.data);
}

namespace primlet::cpu::PRIMLET_TIER {

constexpr int vector_registers = 32;
constexpr bool has_masks = false;
constexpr bool multiplies_by_lane = true;

PRIMLET_INLINE vfloat mul_add(vfloat a, vfloat b, vfloat c) { return vfmaq_f32(c, a, b); }
PRIMLET_INLINE void accumulate(vfloat& sum, vfloat a, vfloat b) { sum = mul_add(a, b, sum); }

PRIMLET_INLINE vfloat max_or_second(vfloat a, vfloat b) { return vbslq_f32(vcgtq_f32(a, b), a, b); }
PRIMLET_INLINE vfloat min_or_second(vfloat a, vfloat b) { return vbslq_f32(vcltq_f32(a, b), a, b); }

// FMAX and FMIN pass on a NaN from either side.
PRIMLET_INLINE vfloat max_or_nan(vfloat a, vfloat b) { return vmaxq_f32(a, b); }
PRIMLET_INLINE vfloat min_or_nan(vfloat a, vfloat b) { return vminq_f32(a, b); }
PRIMLET_INLINE vfloat at_least(vfloat x, vfloat least) { return vmaxq_f32(x, least); }
PRIMLET_INLINE vfloat at_most(vfloat x, vfloat most) { return vminq_f32(x, most); }
PRIMLET_INLINE bool has_nan(vfloat a, vfloat b) { return __builtin_isnan(vmaxvq_f32(vmaxq_f32(a, b))) != 0; }

PRIMLET_INLINE vfloat square_root(vfloat x) { return xsimd::sqrt(x); }

PRIMLET_INLINE vfloat times_power_of_two(vfloat value, vfloat n) {
    // In two steps, because 2^n itself may be out of range. The first adds to the exponent, and is exact.
    const int32x4_t whole = vcvtq_s32_f32(n);
    const int32x4_t half = vshrq_n_s32(whole, 1);
    const int32x4_t rest = vaddq_s32(vsubq_s32(whole, half), vdupq_n_s32(127));
    const int32x4_t scaled = vaddq_s32(vreinterpretq_s32_f32(value), vshlq_n_s32(half, 23));
    return vmulq_f32(vreinterpretq_f32_s32(scaled), vreinterpretq_f32_s32(vshlq_n_s32(rest, 23)));
}

PRIMLET_INLINE float sum_of_lanes(vfloat value) {
    return vpadds_f32(vadd_f32(vget_low_f32(value), vget_high_f32(value)));
}

PRIMLET_INLINE vfloat load_first(const float* from, int count) {
    const float32x2_t zeros = vdup_n_f32(0);
    const float32x2_t odd_one = (count & 1) != 0 ? vld1_lane_f32(from + (count & 2), zeros, 0) : zeros;
    return (count & 2) != 0 ? vcombine_f32(vld1_f32(from), odd_one) : vcombine_f32(odd_one, zeros);
}

PRIMLET_INLINE void store_first(float* to, vfloat value, int count) {
    float32x2_t part = vget_low_f32(value);
    if ((count & 2) != 0) {
        vst1_f32(to, part);
        part = vget_high_f32(value);
    }
    if ((count & 1) != 0)
        vst1_lane_f32(to + (count & 2), part, 0);
}

PRIMLET_INLINE void transpose(vfloat (&rows)[4]) {
    const float32x4x2_t even = vzipq_f32(rows[0], rows[2]);
    const float32x4x2_t odd = vzipq_f32(rows[1], rows[3]);
    PRIMLET_UNROLL
    for (int half = 0; half < 2; ++half) {
        rows[2 * half] = vzip1q_f32(even.val[half], odd.val[half]);
        rows[2 * half + 1] = vzip2q_f32(even.val[half], odd.val[half]);
    }
}

/// Arm's cores notice a series of stores that fill whole lines, and stop allocating them by themselves.
PRIMLET_INLINE void stream_vector(void* to, vfloat value) { std::memcpy(to, &value.data, sizeof value); }
PRIMLET_INLINE void finish_streaming() {}

} // namespace primlet::cpu::PRIMLET_TIER
