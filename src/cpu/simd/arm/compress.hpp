// The NEON part of cpu/simd/compress.hpp.
#pragma once

namespace primlet::cpu::PRIMLET_TIER {

/// NEON cannot gather the lanes' top bits, so each byte keeps its own bit and neighbours are added three times.
PRIMLET_INLINE std::uint64_t nonzero_bits(const std::uint8_t* mask) {
    const auto own_bits = [=](int quarter) {
        const uint8x16_t bytes = vld1q_u8(mask + 16 * quarter);
        return vandq_u8(vtstq_u8(bytes, bytes), vreinterpretq_u8_u64(vdupq_n_u64(0x8040201008040201)));
    };
    const uint8x16_t nibbles = vpaddq_u8(vpaddq_u8(own_bits(0), own_bits(1)), vpaddq_u8(own_bits(2), own_bits(3)));
    return vgetq_lane_u64(vreinterpretq_u64_u8(vpaddq_u8(nibbles, nibbles)), 0);
}

/// Counting bits takes a trip through a vector register, so a step is a whole word, and its pieces look their counts
/// up.
template <class T>
constexpr int compress_width = 64;

struct bit_counts {
    std::uint8_t of[256]{};

    constexpr bit_counts() {
        for (int bits = 1; bits < 256; ++bits)
            of[bits] = of[bits / 2] + bits % 2;
    }
};

template <class T>
PRIMLET_INLINE void compress_step(const T* from, std::uint64_t bits, T* to) {
    constexpr int piece = sizeof(T) == 1 ? 8 : 16 / sizeof(T);
    static constexpr bit_counts counts;
    PRIMLET_UNROLL
    for (int first = 0; first < compress_width<T>; first += piece) {
        const std::uint64_t choice = bits >> first & ((1U << piece) - 1);
        const std::uint8_t* const order = shuffles<piece, sizeof(T)>.indices[choice];
        const auto* const bytes = reinterpret_cast<const std::uint8_t*>(from + first);
        if constexpr (sizeof(T) == 1)
            vst1_u8(reinterpret_cast<std::uint8_t*>(to), vtbl1_u8(vld1_u8(bytes), vld1_u8(order)));
        else
            vst1q_u8(reinterpret_cast<std::uint8_t*>(to), vqtbl1q_u8(vld1q_u8(bytes), vld1q_u8(order)));
        to += counts.of[choice];
    }
}

} // namespace primlet::cpu::PRIMLET_TIER
