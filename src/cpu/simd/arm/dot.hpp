// The NEON part of cpu/simd/dot.hpp.
#pragma once

namespace primlet::cpu::PRIMLET_TIER {

constexpr bool has_byte_pairs = false;

PRIMLET_INLINE void add_s16_pairs(vint& sum, vint a, vint b) {
    const auto left = bits_as<int16x8_t>(a);
    const auto right = bits_as<int16x8_t>(b);
    const int32x4_t pairs = vpaddq_s32(vmull_s16(vget_low_s16(left), vget_low_s16(right)), vmull_high_s16(left, right));
    sum = bits_as<vint>(bits_as<raw<std::uint32_t>>(sum) + bits_as<raw<std::uint32_t>>(pairs));
}

} // namespace primlet::cpu::PRIMLET_TIER
