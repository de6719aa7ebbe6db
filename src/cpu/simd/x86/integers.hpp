// The x86 part of cpu/simd/integers.hpp. Packing works within each 128 bits.
#pragma once

#if PRIMLET_TIER_WIDTH == 128
#include "cpu/simd/portable/integers.hpp"
#else

#include <immintrin.h>

namespace primlet::cpu::PRIMLET_TIER {

#if PRIMLET_TIER_WIDTH == 512
#define PRIMLET_X86(name) _mm512_##name
using whole_register = __m512i;
using half_register = __m256i;

template <class Bytes>
PRIMLET_INLINE __m128i quarter_register(Bytes bytes) {
    return bits_as<__m128i>(bytes);
}
#else
#define PRIMLET_X86(name) _mm256_##name
using whole_register = __m256i;
using half_register = __m128i;

template <class Bytes>
PRIMLET_INLINE __m128i quarter_register(Bytes bytes) {
    return _mm_cvtsi64_si128(bits_as<std::int64_t>(bytes));
}
#endif

PRIMLET_INLINE vint extend(raw<std::uint16_t, lanes> narrow) {
    return bits_as<vint>(PRIMLET_X86(cvtepu16_epi32)(bits_as<half_register>(narrow)));
}
PRIMLET_INLINE vint extend(raw<std::uint8_t, lanes> narrow) {
    return bits_as<vint>(PRIMLET_X86(cvtepu8_epi32)(quarter_register(narrow)));
}
PRIMLET_INLINE vint extend(raw<std::int8_t, lanes> narrow) {
    return bits_as<vint>(PRIMLET_X86(cvtepi8_epi32)(quarter_register(narrow)));
}

PRIMLET_INLINE raw<std::uint16_t, lanes> extend_to_halves(raw<std::int8_t, lanes> bytes) {
#if PRIMLET_TIER_WIDTH == 512
    return bits_as<raw<std::uint16_t, lanes>>(_mm256_cvtepi8_epi16(quarter_register(bytes)));
#else
    return bits_as<raw<std::uint16_t, lanes>>(_mm_cvtepi8_epi16(quarter_register(bytes)));
#endif
}

PRIMLET_INLINE vshort pack(vint a, vint b) {
    return bits_as<vshort>(PRIMLET_X86(packs_epi32)(bits_as<whole_register>(a), bits_as<whole_register>(b)));
}
PRIMLET_INLINE vbyte pack(vshort a, vshort b) {
    return bits_as<vbyte>(PRIMLET_X86(packs_epi16)(bits_as<whole_register>(a), bits_as<whole_register>(b)));
}
PRIMLET_INLINE vbyte pack_unsigned(vshort a, vshort b) {
    return bits_as<vbyte>(PRIMLET_X86(packus_epi16)(bits_as<whole_register>(a), bits_as<whole_register>(b)));
}

/// Each 128 bits hold one `Piece` from each source.
template <class Piece, class Packed>
PRIMLET_INLINE Packed gather_pieces(Packed packed) {
    constexpr int sources = 16 / sizeof(Piece);
    constexpr int blocks = vector_bytes / 16;
    const auto pieces = bits_as<raw<Piece>>(packed);
    return bits_as<Packed>(
        shuffle<lanes_of<Piece>, [](int place) { return place % blocks * sources + place / blocks; }>(pieces, pieces));
}

PRIMLET_INLINE vshort in_order(vshort packed) { return gather_pieces<std::int64_t>(packed); }
PRIMLET_INLINE vbyte in_order(vbyte packed) { return gather_pieces<std::int32_t>(packed); }

PRIMLET_INLINE vint dot_halves(vint pairs, std::int16_t weight) {
    return bits_as<vint>(
        PRIMLET_X86(madd_epi16)(bits_as<whole_register>(pairs), PRIMLET_X86(set1_epi32)(1 << 16 | weight)));
}

PRIMLET_INLINE vfloat half_to_float(raw<std::uint16_t, lanes> halves) {
    return PRIMLET_X86(cvtph_ps)(bits_as<half_register>(halves));
}

PRIMLET_INLINE raw<std::uint16_t, lanes> float_to_half(vfloat value) {
    return bits_as<raw<std::uint16_t, lanes>>(PRIMLET_X86(cvtps_ph)(value.data, _MM_FROUND_TO_NEAREST_INT));
}

#undef PRIMLET_X86

} // namespace primlet::cpu::PRIMLET_TIER

#endif
