// The x86 part of cpu/simd/fields.hpp.
#pragma once

namespace primlet::cpu::PRIMLET_TIER {

#ifdef __AVX512BF16__
constexpr bool has_bf16_rounding = true;

PRIMLET_INLINE vshort pair_to_bf16(vfloat low, vfloat high) { return bits_as<vshort>(_mm512_cvtne2ps_pbh(high, low)); }
#else
constexpr bool has_bf16_rounding = false;
#endif

#if PRIMLET_TIER_WIDTH == 512
PRIMLET_INLINE raw<std::uint16_t> extend_to_halves(raw<std::int8_t, 2 * lanes> bytes) {
    return bits_as<raw<std::uint16_t>>(_mm512_cvtepi8_epi16(bits_as<__m256i>(bytes)));
}
#elif PRIMLET_TIER_WIDTH == 256
PRIMLET_INLINE raw<std::uint16_t> extend_to_halves(raw<std::int8_t, 2 * lanes> bytes) {
    return bits_as<raw<std::uint16_t>>(_mm256_cvtepi8_epi16(bits_as<__m128i>(bytes)));
}
#endif

template <int Bits>
PRIMLET_INLINE vfloat field_as_float(raw<std::uint32_t> words, int first) {
#if PRIMLET_TIER_WIDTH == 512
    if constexpr (Bits == 4)
        return _mm512_permutexvar_ps(bits_as<__m512i>(words >> first),
                                     _mm512_setr_ps(0, 1, 2, 3, 4, 5, 6, 7, -8, -7, -6, -5, -4, -3, -2, -1));
#elif PRIMLET_TIER_WIDTH == 256
    // Some processors shift only one vector a cycle, so a shuffle raises a field that ends with a byte.
    if (const int end = first + Bits; end % 8 == 0 && end < 32) {
        const vint order = (vint{0, 4, 8, 12, 0, 4, 8, 12} + (end / 8 - 1)) << 24;
        return to_float(bits_as<vint>(_mm256_shuffle_epi8(bits_as<__m256i>(words), bits_as<__m256i>(order))) >>
                        (32 - Bits));
    }
#endif
    return field_by_shifts<Bits>(words, first);
}

} // namespace primlet::cpu::PRIMLET_TIER
