// The x86 part of cpu/simd/conversions.hpp.
#pragma once

#if PRIMLET_TIER_WIDTH == 512

namespace primlet::cpu::PRIMLET_TIER {

/// GCC takes two instructions to test the bit.
PRIMLET_INLINE vfloat round_high_half(vfloat x) {
    const __m512i bits = _mm512_castps_si512(x);
    return _mm512_castsi512_ps(_mm512_mask_add_epi32(_mm512_add_epi32(bits, _mm512_set1_epi32(0x7FFF)),
                                                     _mm512_test_epi32_mask(bits, _mm512_set1_epi32(0x10000)), bits,
                                                     _mm512_set1_epi32(0x8000)));
}

PRIMLET_INLINE vshort high_halves(vfloat low, vfloat high) {
    return shuffle<2 * lanes, [](int lane) { return 2 * lane + 1; }>(bits_as<vshort>(low), bits_as<vshort>(high));
}

PRIMLET_INLINE bool has_subnormal(vfloat a, vfloat b) {
    constexpr int subnormal = 0x20;
    return _kortestz_mask16_u8(_mm512_fpclass_ps_mask(a, subnormal), _mm512_fpclass_ps_mask(b, subnormal)) == 0;
}

#ifdef __AVX512BF16__
PRIMLET_INLINE bool convert_to_bf16(vfloat low, vfloat high, vshort& both) {
    if (has_subnormal(low, high)) [[unlikely]] // The instruction would make it zero.
        return false;
    both = bits_as<vshort>(_mm512_cvtne2ps_pbh(high, low));
    return true;
}
#endif

} // namespace primlet::cpu::PRIMLET_TIER

#endif
