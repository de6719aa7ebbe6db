// The x86 part of cpu/simd/lookup.hpp.
#pragma once

namespace primlet::cpu::PRIMLET_TIER {

#if PRIMLET_TIER_WIDTH == 512
PRIMLET_INLINE vfloat look_up(const float* from, vint places) {
    return _mm512_permutex2var_ps(load(from), bits_as<__m512i>(places), load(from + lanes));
}
#elif PRIMLET_TIER_WIDTH == 256
PRIMLET_INLINE vfloat look_up(const float* from, vint places) {
    const auto order = bits_as<__m256i>(places);
    return _mm256_blendv_ps(_mm256_permutevar8x32_ps(load(from), order),
                            _mm256_permutevar8x32_ps(load(from + lanes), order),
                            _mm256_castsi256_ps(_mm256_slli_epi32(order, 28)));
}
#endif

#if PRIMLET_TIER_WIDTH > 128
PRIMLET_INLINE raw<std::uint8_t, 16> look_up_bytes(const void* table, raw<std::uint8_t, 16> places) {
    return bits_as<decltype(places)>(_mm_shuffle_epi8(load_raw<__m128i>(table), bits_as<__m128i>(places)));
}

PRIMLET_INLINE vbyte look_up_bytes(const void* table, vbyte places) {
#if PRIMLET_TIER_WIDTH == 512
    return bits_as<vbyte>(
        _mm512_shuffle_epi8(_mm512_maskz_broadcast_i32x4(0xFFFF, load_raw<__m128i>(table)), bits_as<__m512i>(places)));
#else
    return bits_as<vbyte>(
        _mm256_shuffle_epi8(_mm256_broadcastsi128_si256(load_raw<__m128i>(table)), bits_as<__m256i>(places)));
#endif
}
#endif

} // namespace primlet::cpu::PRIMLET_TIER
