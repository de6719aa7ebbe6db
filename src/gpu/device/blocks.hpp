// Decodes GGUF's block types, to the same bits as the CPU. A block may lie at any address, so it is read by the byte.
#pragma once

#include "gpu/device/formats.hpp"

namespace primlet::gpu {

/// A run of `Count` neighbouring elements of one block, which share a scale. `Count` divides 16.
template <int Count>
class block_run {
public:
    using values = pack<float, Count>;

    /// `first` is the run's place in its block, and a multiple of `Count`.
    PRIMLET_DEVICE block_run(const std::uint8_t* block, int first) : block_(block), first_(first) {}

    [[nodiscard]] PRIMLET_DEVICE values decode(primlet_type type) const {
        switch (type) {
        case PRIMLET_Q8_0: return scaled(half_at(0), [&](int at) { return signed_at(2 + at); });
        case PRIMLET_Q4_0: return scaled(half_at(0), [&](int at) { return nibble(2, 16, at) - 8; });
        case PRIMLET_Q5_0:
            return scaled(half_at(0),
                          [&](int at) { return (nibble(6, 16, at) | bits(2 + at / 8, at % 8, 1) << 4) - 16; });
        case PRIMLET_Q4_K: return with_mins([&](int at) { return nibble(16, 32, at); });
        case PRIMLET_Q5_K:
            return with_mins([&](int at) { return nibble(48, 32, at) | bits(16 + at % 32, at / 32, 1) << 4; });
        case PRIMLET_Q6_K:
            return scaled(half_at(208) * static_cast<float>(signed_at(192 + first_ / 16)), [&](int at) {
                return (nibble(0, 64, at) | bits(128 + at / 128 * 32 + at % 32, at % 128 / 32 * 2, 2) << 4) - 32;
            });
        case PRIMLET_IQ4_NL: return scaled(half_at(0), [&](int at) { return iq4_nl_entry(nibble(2, 16, at)); });
        default: return scaled(half_of_power(block_[0]), [&](int at) { return twice_e2m1(nibble(1, 16, at)); });
        }
    }

private:
    [[nodiscard]] PRIMLET_DEVICE int signed_at(int byte) const { return bits_as<std::int8_t>(block_[byte]); }

    [[nodiscard]] PRIMLET_DEVICE float half_at(int byte) const {
        return half_to_float(static_cast<std::uint16_t>(block_[byte] | block_[byte + 1] << 8));
    }

    [[nodiscard]] PRIMLET_DEVICE int bits(int byte, int first, int width) const {
        return block_[byte] >> first & ((1 << width) - 1);
    }

    /// From `byte` on, each `span` bytes hold so many codes in their low nibbles, and the next ones in their high
    /// nibbles.
    [[nodiscard]] PRIMLET_DEVICE int nibble(int byte, int span, int at) const {
        return bits(byte + at / (2 * span) * span + at % span, at / span % 2 * 4, 4);
    }

    /// The mask tells the compiler that the run crosses no boundary, so that it finds the addresses only once.
    template <class Code>
    [[nodiscard]] PRIMLET_DEVICE values scaled(float scale, Code code_at) const {
        values x;
        for_each_of<Count>(
            [&](int index) { x[index] = scale * static_cast<float>(code_at((first_ & (256 - Count)) | index)); });
        return x;
    }

    /// q4_k and q5_k keep a scale and a min of six bits for each 32 elements. Those of the last four lie in two parts.
    template <class Code>
    [[nodiscard]] PRIMLET_DEVICE values with_mins(Code code_at) const {
        const int group = first_ / 32;
        const auto field = [&](int which) {
            const int byte = 4 + 4 * which + group % 4;
            const int six_bits = group < 4 ? bits(byte, 0, 6) : bits(8 + group, 4 * which, 4) | bits(byte, 6, 2) << 4;
            return half_at(2 * which) * static_cast<float>(six_bits);
        };
        values x = scaled(field(0), code_at);
        const float min = field(1);
        for_each_of<Count>([&](int index) { x[index] -= min; });
        return x;
    }

    /// The constants are the table's 16 bytes, from the lowest on.
    PRIMLET_DEVICE static int iq4_nl_entry(int code) {
        const std::uint64_t eight = code < 8 ? 0xF6EADDCFBFAD9881 : 0x7159453526190D01;
        return bits_as<std::int8_t>(static_cast<std::uint8_t>(eight >> 8 * (code & 7)));
    }

    /// Doubling makes these whole numbers, and mxfp4's scale is halved to match.
    PRIMLET_DEVICE static int twice_e2m1(int code) {
        const auto size = static_cast<int>(0xC8643210 >> 4 * (code & 7) & 15);
        return code < 8 ? size : -size;
    }

    /// The two least are subnormal.
    PRIMLET_DEVICE static float half_of_power(int biased) {
        return bits_as<float>(biased < 2 ? 0x200000 << biased : (biased - 1) << 23);
    }

    const std::uint8_t* block_;
    int first_;
};

} // namespace primlet::gpu
