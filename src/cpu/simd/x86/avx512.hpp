// The AVX-512 part of cpu/simd/vector.hpp.
#pragma once

#include <immintrin.h>

namespace primlet::cpu::PRIMLET_TIER {

using arch = xsimd::avx512bw;
using vfloat = xsimd::batch<float, arch>;

constexpr int vector_registers = 32;
constexpr bool has_masks = true;
constexpr bool multiplies_by_lane = false;

PRIMLET_INLINE vfloat mul_add(vfloat a, vfloat b, vfloat c) { return _mm512_fmadd_ps(a, b, c); }
PRIMLET_INLINE vfloat max_or_second(vfloat a, vfloat b) { return _mm512_max_ps(a, b); }
PRIMLET_INLINE vfloat min_or_second(vfloat a, vfloat b) { return _mm512_min_ps(a, b); }
PRIMLET_INLINE void accumulate(vfloat& sum, vfloat a, vfloat b) {
    asm("vfmadd231ps %2, %1, %0" : "+v"(sum.data) : "v"(a.data), "v"(b.data));
}

PRIMLET_INLINE bool has_nan(vfloat a, vfloat b) { return _mm512_cmp_ps_mask(a, b, _CMP_UNORD_Q) != 0; }

/// Two Newton steps give the bits of vsqrtps in a third of its time, where no product overflows or underflows.
PRIMLET_INLINE vfloat square_root(vfloat x) {
    const __m512i above_least = _mm512_sub_epi32(_mm512_castps_si512(x), _mm512_set1_epi32(27 << 23));
    if (_mm512_cmpge_epu32_mask(above_least, _mm512_set1_epi32(200 << 23)) != 0) // Beyond 2^-100 to 2^100.
        return _mm512_sqrt_ps(x);
    const vfloat inverse = _mm512_rsqrt14_ps(x);
    const vfloat rough = x * inverse;
    const vfloat half_inverse = inverse * 0.5F;
    const vfloat error = _mm512_fnmadd_ps(rough, half_inverse, vfloat(0.5F));
    const vfloat root = mul_add(rough, error, rough);
    return mul_add(_mm512_fnmadd_ps(root, root, x), mul_add(half_inverse, error, half_inverse), root);
}

PRIMLET_INLINE vfloat times_power_of_two(vfloat value, vfloat n) { return _mm512_scalef_ps(value, n); }
PRIMLET_INLINE float sum_of_lanes(vfloat value) { return _mm512_reduce_add_ps(value); }

PRIMLET_INLINE __mmask16 first_lanes(int count) { return static_cast<__mmask16>(_bzhi_u32(0xFFFF, count)); }
PRIMLET_INLINE vfloat load_first(const float* from, int count) {
    return _mm512_maskz_loadu_ps(first_lanes(count), from);
}
PRIMLET_INLINE void store_first(float* to, vfloat value, int count) {
    _mm512_mask_storeu_ps(to, first_lanes(count), value);
}

template <class Raw>
PRIMLET_INLINE Raw load_masked(const void* from, std::int64_t bytes) {
    const std::uint64_t mask = _bzhi_u64(~std::uint64_t{0}, bytes);
    if constexpr (sizeof(Raw) == 64)
        return __builtin_bit_cast(Raw, _mm512_maskz_loadu_epi8(mask, from));
    else if constexpr (sizeof(Raw) == 32)
        return __builtin_bit_cast(Raw, _mm256_maskz_loadu_epi8(static_cast<__mmask32>(mask), from));
    else
        return __builtin_bit_cast(Raw, _mm_maskz_loadu_epi8(static_cast<__mmask16>(mask), from));
}

template <class Raw>
PRIMLET_INLINE void store_masked(void* to, const Raw& value, std::int64_t bytes) {
    const std::uint64_t mask = _bzhi_u64(~std::uint64_t{0}, bytes);
    if constexpr (sizeof(Raw) == 32) {
        _mm256_mask_storeu_epi8(to, static_cast<__mmask32>(mask), __builtin_bit_cast(__m256i, value));
    } else if (bytes > 32) {
        _mm512_mask_storeu_epi8(to, mask, __builtin_bit_cast(__m512i, value));
    } else { // A masked store is slow across two lines, even if it skips one of them.
        const __m256i half = _mm512_castsi512_si256(__builtin_bit_cast(__m512i, value));
        bytes == 32 ? _mm256_storeu_si256(static_cast<__m256i*>(to), half) : store_masked(to, half, bytes);
    }
}

PRIMLET_INLINE void transpose(vfloat (&rows)[16]) {
    __m512 mixed[16];
    PRIMLET_UNROLL
    for (int i = 0; i < 16; i += 4) { // 4x4 squares, within each 128-bit quarter
        const __m512 low01 = _mm512_unpacklo_ps(rows[i], rows[i + 1]);
        const __m512 high01 = _mm512_unpackhi_ps(rows[i], rows[i + 1]);
        const __m512 low23 = _mm512_unpacklo_ps(rows[i + 2], rows[i + 3]);
        const __m512 high23 = _mm512_unpackhi_ps(rows[i + 2], rows[i + 3]);
        mixed[i] = _mm512_shuffle_ps(low01, low23, 0x44);
        mixed[i + 1] = _mm512_shuffle_ps(low01, low23, 0xEE);
        mixed[i + 2] = _mm512_shuffle_ps(high01, high23, 0x44);
        mixed[i + 3] = _mm512_shuffle_ps(high01, high23, 0xEE);
    }
    PRIMLET_UNROLL
    for (int i = 0; i < 4; ++i) { // then the 4x4 square of quarters
        const __m512 even01 = _mm512_shuffle_f32x4(mixed[i], mixed[i + 4], 0x88);
        const __m512 odd01 = _mm512_shuffle_f32x4(mixed[i], mixed[i + 4], 0xDD);
        const __m512 even23 = _mm512_shuffle_f32x4(mixed[i + 8], mixed[i + 12], 0x88);
        const __m512 odd23 = _mm512_shuffle_f32x4(mixed[i + 8], mixed[i + 12], 0xDD);
        rows[i] = _mm512_shuffle_f32x4(even01, even23, 0x88);
        rows[i + 4] = _mm512_shuffle_f32x4(odd01, odd23, 0x88);
        rows[i + 8] = _mm512_shuffle_f32x4(even01, even23, 0xDD);
        rows[i + 12] = _mm512_shuffle_f32x4(odd01, odd23, 0xDD);
    }
}

PRIMLET_INLINE void stream_vector(void* to, vfloat value) { _mm512_stream_ps(static_cast<float*>(to), value); }
PRIMLET_INLINE void finish_streaming() { _mm_sfence(); }

} // namespace primlet::cpu::PRIMLET_TIER
