// The portable part of cpu/simd/vector.hpp: 128-bit vectors, through xsimd alone. The port that includes it defines
// PRIMLET_PORTABLE_ARCH.
#pragma once

namespace primlet::cpu::PRIMLET_TIER {

using arch = PRIMLET_PORTABLE_ARCH;
using vfloat = xsimd::batch<float, arch>;
static_assert(vfloat::size == 4);

constexpr int vector_registers = 16;
constexpr bool has_masks = false;
constexpr bool multiplies_by_lane = false;

PRIMLET_INLINE vfloat mul_add(vfloat a, vfloat b, vfloat c) { return a * b + c; }
PRIMLET_INLINE vfloat max_or_second(vfloat a, vfloat b) { return xsimd::select(a > b, a, b); }
PRIMLET_INLINE vfloat min_or_second(vfloat a, vfloat b) { return xsimd::select(a < b, a, b); }

PRIMLET_INLINE void accumulate(vfloat& sum, vfloat a, vfloat b) { sum = mul_add(a, b, sum); }

PRIMLET_INLINE bool has_nan(vfloat a, vfloat b) { return xsimd::any(xsimd::isnan(a) | xsimd::isnan(b)); }
PRIMLET_INLINE vfloat square_root(vfloat x) { return xsimd::sqrt(x); }

PRIMLET_INLINE vfloat times_power_of_two(vfloat value, vfloat n) {
    // In two steps, because 2^n itself may be out of range.
    using vint = xsimd::batch<std::int32_t, arch>;
    const vint whole = xsimd::to_int(n);
    const vint half = whole >> 1;
    const auto power = [](vint exponent) { return __builtin_bit_cast(vfloat, (exponent + 127) << 23); };
    return value * power(half) * power(whole - half);
}

PRIMLET_INLINE float sum_of_lanes(vfloat value) {
    float parts[4];
    value.store_unaligned(parts);
    return (parts[0] + parts[2]) + (parts[1] + parts[3]);
}

PRIMLET_INLINE vfloat load_first(const float* from, int count) {
    return {count > 0 ? from[0] : 0.0F, count > 1 ? from[1] : 0.0F, count > 2 ? from[2] : 0.0F, 0.0F};
}

PRIMLET_INLINE void store_first(float* to, vfloat value, int count) {
    float parts[4];
    value.store_unaligned(parts);
    for (int lane = 0; lane < 3; ++lane)
        if (lane < count)
            to[lane] = parts[lane];
}

PRIMLET_INLINE void transpose(vfloat (&rows)[4]) {
    const vfloat low02 = xsimd::zip_lo(rows[0], rows[2]);
    const vfloat high02 = xsimd::zip_hi(rows[0], rows[2]);
    const vfloat low13 = xsimd::zip_lo(rows[1], rows[3]);
    const vfloat high13 = xsimd::zip_hi(rows[1], rows[3]);
    rows[0] = xsimd::zip_lo(low02, low13);
    rows[1] = xsimd::zip_hi(low02, low13);
    rows[2] = xsimd::zip_lo(high02, high13);
    rows[3] = xsimd::zip_hi(high02, high13);
}

PRIMLET_INLINE void stream_vector(void* to, vfloat value) { std::memcpy(to, &value.data, sizeof value); }
PRIMLET_INLINE void finish_streaming() {}

} // namespace primlet::cpu::PRIMLET_TIER
