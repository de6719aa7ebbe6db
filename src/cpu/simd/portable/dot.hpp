// The portable part of cpu/simd/dot.hpp.
#pragma once

namespace primlet::cpu::PRIMLET_TIER {

PRIMLET_INLINE void add_s16_pairs(vint& sum, vint a, vint b) {
    const auto low = [](vint pairs) { return ((pairs & 0xFFFF) ^ 0x8000) - 0x8000; };
    const vint products = low(a) * low(b) + (a >> 16) * (b >> 16);
    sum = bits_as<vint>(bits_as<raw<std::uint32_t>>(sum) + bits_as<raw<std::uint32_t>>(products));
}

} // namespace primlet::cpu::PRIMLET_TIER
