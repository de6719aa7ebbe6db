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

} // namespace primlet::cpu::PRIMLET_TIER
