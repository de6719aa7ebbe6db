// The portable part of cpu/simd/compress.hpp.
#pragma once

namespace primlet::cpu::PRIMLET_TIER {

PRIMLET_INLINE std::uint64_t nonzero_bits(const std::uint8_t* mask) {
    constexpr std::uint64_t low_seven = 0x7F7F7F7F7F7F7F7F;
    std::uint64_t bits = 0;
    PRIMLET_UNROLL
    for (int first = 0; first < 64; first += 8) {
        std::uint64_t bytes = 0;
        std::memcpy(&bytes, mask + first, 8);
        const std::uint64_t top_bits = (((bytes & low_seven) + low_seven) | bytes) & ~low_seven;
        bits |= top_bits * 0x0002040810204081 >> 56 << first; // The product gathers them in its top byte.
    }
    return bits;
}

template <class T>
constexpr int compress_width = 64;

/// Without a variable shuffle, the best is to store every element and advance only past the selected ones.
template <class T>
PRIMLET_INLINE void compress_step(const T* from, std::uint64_t bits, T* to) {
    PRIMLET_UNROLL
    for (int index = 0; index < compress_width<T>; ++index) {
        *to = from[index];
        to += bits >> index & 1;
    }
}

} // namespace primlet::cpu::PRIMLET_TIER
