// The AVX2 part of cpu/simd/vector.hpp.
#pragma once

#include <immintrin.h>

namespace primlet::cpu::PRIMLET_TIER {

using arch = xsimd::avx2;
using vfloat = xsimd::batch<float, arch>;

constexpr int vector_registers = 16;
constexpr bool has_masks = false;
constexpr bool multiplies_by_lane = false;

PRIMLET_INLINE vfloat mul_add(vfloat a, vfloat b, vfloat c) { return _mm256_fmadd_ps(a, b, c); }
PRIMLET_INLINE vfloat max_or_second(vfloat a, vfloat b) { return _mm256_max_ps(a, b); }
PRIMLET_INLINE vfloat min_or_second(vfloat a, vfloat b) { return _mm256_min_ps(a, b); }

PRIMLET_INLINE void accumulate(vfloat& sum, vfloat a, vfloat b) {
    asm("vfmadd231ps %2, %1, %0" : "+v"(sum.data) : "v"(a.data), "v"(b.data));
}

PRIMLET_INLINE bool has_nan(vfloat a, vfloat b) { return _mm256_movemask_ps(_mm256_cmp_ps(a, b, _CMP_UNORD_Q)) != 0; }
PRIMLET_INLINE vfloat square_root(vfloat x) { return _mm256_sqrt_ps(x); }

PRIMLET_INLINE vfloat times_power_of_two(vfloat value, vfloat n) {
    // In two steps, because 2^n itself may be out of range. The first adds to the exponent, and is exact.
    const __m256i whole = _mm256_cvtps_epi32(n);
    const __m256i half = _mm256_srai_epi32(whole, 1);
    const __m256i rest = _mm256_add_epi32(_mm256_sub_epi32(whole, half), _mm256_set1_epi32(127));
    const __m256i scaled = _mm256_add_epi32(_mm256_castps_si256(value), _mm256_slli_epi32(half, 23));
    return _mm256_mul_ps(_mm256_castsi256_ps(scaled), _mm256_castsi256_ps(_mm256_slli_epi32(rest, 23)));
}

PRIMLET_INLINE float sum_of_lanes(vfloat value) {
    const __m128 four = _mm_add_ps(_mm256_castps256_ps128(value), _mm256_extractf128_ps(value, 1));
    const __m128 two = _mm_add_ps(four, _mm_movehl_ps(four, four));
    return _mm_cvtss_f32(_mm_add_ss(two, _mm_movehdup_ps(two)));
}

PRIMLET_INLINE __m256i first_lanes(int count) {
    return _mm256_cmpgt_epi32(_mm256_set1_epi32(count), _mm256_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7));
}

PRIMLET_INLINE vfloat load_first(const float* from, int count) {
    if (reinterpret_cast<std::uintptr_t>(from) % 4096 <= 4096 - sizeof(vfloat)) [[likely]]
        return _mm256_maskload_ps(from, first_lanes(count));
    // An emulator may fault on lanes that are masked off, so near the end of a page the vector ends at the last lane.
    const int unused = 8 - count;
    const __m256i order = _mm256_add_epi32(_mm256_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7), _mm256_set1_epi32(unused));
    const __m256i last_lanes = _mm256_cmpgt_epi32(_mm256_setr_epi32(1, 2, 3, 4, 5, 6, 7, 8), _mm256_set1_epi32(unused));
    return _mm256_permutevar8x32_ps(_mm256_maskload_ps(from - unused, last_lanes), order);
}

PRIMLET_INLINE void store_first(float* to, vfloat value, int count) {
    // Not vmaskmovps, whose store form is microcoded on AMD.
    __m128 part = _mm256_castps256_ps128(value);
    if ((count & 4) != 0) {
        _mm_storeu_ps(to, part);
        part = _mm256_extractf128_ps(value, 1);
        to += 4;
    }
    if ((count & 2) != 0) {
        _mm_storeu_si64(to, _mm_castps_si128(part));
        part = _mm_movehl_ps(part, part);
        to += 2;
    }
    if ((count & 1) != 0)
        _mm_store_ss(to, part);
}

PRIMLET_INLINE void transpose(vfloat (&rows)[8]) {
    __m256 mixed[8];
    PRIMLET_UNROLL
    for (int i = 0; i < 8; i += 4) { // 4x4 squares, within each half
        const __m256 low01 = _mm256_unpacklo_ps(rows[i], rows[i + 1]);
        const __m256 high01 = _mm256_unpackhi_ps(rows[i], rows[i + 1]);
        const __m256 low23 = _mm256_unpacklo_ps(rows[i + 2], rows[i + 3]);
        const __m256 high23 = _mm256_unpackhi_ps(rows[i + 2], rows[i + 3]);
        mixed[i] = _mm256_shuffle_ps(low01, low23, 0x44);
        mixed[i + 1] = _mm256_shuffle_ps(low01, low23, 0xEE);
        mixed[i + 2] = _mm256_shuffle_ps(high01, high23, 0x44);
        mixed[i + 3] = _mm256_shuffle_ps(high01, high23, 0xEE);
    }
    PRIMLET_UNROLL
    for (int i = 0; i < 4; ++i) {
        rows[i] = _mm256_permute2f128_ps(mixed[i], mixed[i + 4], 0x20);
        rows[i + 4] = _mm256_permute2f128_ps(mixed[i], mixed[i + 4], 0x31);
    }
}

PRIMLET_INLINE void stream_vector(void* to, vfloat value) { _mm256_stream_ps(static_cast<float*>(to), value); }
PRIMLET_INLINE void finish_streaming() { _mm_sfence(); }

} // namespace primlet::cpu::PRIMLET_TIER
