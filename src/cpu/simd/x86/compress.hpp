// The x86 part of cpu/simd/compress.hpp.
#pragma once

#if PRIMLET_TIER_WIDTH == 128
#include "cpu/simd/portable/compress.hpp"
#else

#include <immintrin.h>

namespace primlet::cpu::PRIMLET_TIER {

PRIMLET_INLINE std::uint64_t nonzero_bits(const std::uint8_t* mask) {
#if PRIMLET_TIER_WIDTH == 512
    const __m512i bytes = _mm512_loadu_si512(mask);
    return _mm512_test_epi8_mask(bytes, bytes);
#else
    const auto zero_bits = [=](int half) -> std::uint64_t {
        const __m256i bytes = _mm256_loadu_si256(reinterpret_cast<const __m256i*>(mask) + half);
        return static_cast<std::uint32_t>(_mm256_movemask_epi8(_mm256_cmpeq_epi8(bytes, _mm256_setzero_si256())));
    };
    return ~(zero_bits(0) | zero_bits(1) << 32);
#endif
}

#ifdef __AVX512VBMI2__
constexpr std::size_t smallest_native_compress = 1;
#else
constexpr std::size_t smallest_native_compress = PRIMLET_TIER_WIDTH == 512 ? 4 : 16;
#endif

template <class T>
constexpr int compress_width = sizeof(T) >= smallest_native_compress ? 64 / sizeof(T) : (sizeof(T) == 8 ? 4 : 8);

template <class T>
    requires(sizeof(T) >= smallest_native_compress)
PRIMLET_INLINE void compress_step(const T* from, std::uint64_t bits, T* to) {
    // In a register, since Zen 4 microcodes the form that writes memory. Merged into the source, since the zeroing
    // form falsely depends on its destination there.
    const __m512i all = _mm512_loadu_si512(from);
    if constexpr (sizeof(T) == 1)
        _mm512_storeu_si512(to, _mm512_mask_compress_epi8(all, bits, all));
    else if constexpr (sizeof(T) == 2)
        _mm512_storeu_si512(to, _mm512_mask_compress_epi16(all, static_cast<__mmask32>(bits), all));
    else if constexpr (sizeof(T) == 4)
        _mm512_storeu_si512(to, _mm512_mask_compress_epi32(all, static_cast<__mmask16>(bits), all));
    else
        _mm512_storeu_si512(to, _mm512_mask_compress_epi64(all, static_cast<__mmask8>(bits), all));
}

template <class T>
    requires(sizeof(T) < smallest_native_compress)
PRIMLET_INLINE void compress_step(const T* from, std::uint64_t bits, T* to) {
    if constexpr (sizeof(T) == 1) {
        _mm_storeu_si64(to, _mm_shuffle_epi8(_mm_loadu_si64(from), _mm_loadu_si64(shuffles<8, 1>.indices[bits])));
    } else if constexpr (sizeof(T) == 2) {
        const __m128i order = _mm_load_si128(reinterpret_cast<const __m128i*>(shuffles<8, 2>.indices[bits]));
        const __m128i all = _mm_loadu_si128(reinterpret_cast<const __m128i*>(from));
        _mm_storeu_si128(reinterpret_cast<__m128i*>(to), _mm_shuffle_epi8(all, order));
    } else {
        const __m256i order =
            _mm256_cvtepu8_epi32(_mm_loadu_si64(shuffles<compress_width<T>, sizeof(T) / 4>.indices[bits]));
        const __m256i all = _mm256_loadu_si256(reinterpret_cast<const __m256i*>(from));
        _mm256_storeu_si256(reinterpret_cast<__m256i*>(to), _mm256_permutevar8x32_epi32(all, order));
    }
}

} // namespace primlet::cpu::PRIMLET_TIER

#endif
