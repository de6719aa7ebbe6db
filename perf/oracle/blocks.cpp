#include "oracle/blocks.hpp"

#include "oracle/formats.hpp"

#include <cmath>

namespace primlet::oracle {
namespace {

class block_reader {
public:
    explicit block_reader(const std::byte* block) : block_(block) {}

    [[nodiscard]] int bits(int byte, int first, int width) const {
        return std::to_integer<int>(block_[byte]) >> first & ((1 << width) - 1);
    }
    [[nodiscard]] double signed_byte(int byte) const { return decode(s8, block_ + byte); }
    [[nodiscard]] double half(int byte) const { return decode(f16, block_ + byte); }

    /// Of `count` bytes from `byte` on, whose low nibbles all come before their high ones.
    [[nodiscard]] int nibble(int byte, int count, int index) const {
        return bits(byte + index % count, index / count * 4, 4);
    }

    /// The scale of a group in q4_k and q5_k, or its min if `which` is 1.
    [[nodiscard]] int six_bits(int which, int group) const {
        const int byte = 4 + 4 * which + group % 4;
        return group < 4 ? bits(byte, 0, 6) : bits(8 + group, 4 * which, 4) + 16 * bits(byte, 6, 2);
    }

private:
    const std::byte* block_;
};

/// GGUF's decoders give its negative zero no sign.
double e2m1(int code) {
    const int exponent = code >> 1 & 3;
    const double size = exponent == 0 ? (code & 1) * 0.5 : std::ldexp(1 + (code & 1) * 0.5, exponent - 1);
    return code > 8 ? -size : size;
}

double element_of(data_type type, const block_reader& block, int index) {
    static constexpr std::array levels{-127, -104, -83, -65, -49, -35, -22, -10, 1, 13, 25, 38, 53, 69, 89, 113};
    switch (type) {
    case q8_0: return block.half(0) * block.signed_byte(2 + index);
    case q4_0: return block.half(0) * (block.nibble(2, 16, index) - 8);
    case q5_0: return block.half(0) * (block.nibble(6, 16, index) + 16 * block.bits(2 + index / 8, index % 8, 1) - 16);
    case iq4_nl: return block.half(0) * levels[block.nibble(2, 16, index)];
    case mxfp4: return std::ldexp(e2m1(block.nibble(1, 16, index)), block.bits(0, 0, 8) - 127);
    case q6_k: {
        const int low = block.nibble(index / 128 * 64, 64, index % 128);
        const int high = block.bits(128 + index / 128 * 32 + index % 32, index % 128 / 32 * 2, 2);
        return block.half(208) * block.signed_byte(192 + index / 16) * (low + 16 * high - 32);
    }
    default: {
        const int group = index / 32;
        const int low = block.nibble((type == q5_k ? 48 : 16) + index / 64 * 32, 32, index % 64);
        const int high = type == q5_k ? block.bits(16 + index % 32, group, 1) : 0;
        return block.half(0) * block.six_bits(0, group) * (low + 16 * high) - block.half(2) * block.six_bits(1, group);
    }
    }
}

/// Writes an f16 from 2^exponent to twice that. It takes its fraction and any sign from the random bits already there.
void set_factor(std::byte* field, int exponent, bool keeps_sign) {
    field[1] = (field[1] & std::byte{keeps_sign ? std::uint8_t{0x83} : std::uint8_t{3}}) |
               static_cast<std::byte>((exponent + 15) << 2);
}

void set_factors(data_type type, std::byte* block) {
    switch (type) {
    case q8_0: return set_factor(block, -8, false);
    case q4_0: return set_factor(block, -4, true);
    case q5_0: return set_factor(block, -5, true);
    case iq4_nl: return set_factor(block, -8, true);
    case q6_k: return set_factor(block + 208, -13, true);
    case mxfp4: block[0] = static_cast<std::byte>(121 + std::to_integer<int>(block[0]) % 4); return;
    default: set_factor(block, type == q5_k ? -11 : -10, false); return set_factor(block + 2, -7, false);
    }
}

} // namespace

double bytes_per_element(data_type type) {
    return has_blocks(type) ? static_cast<double>(block_bytes(type)) / block_elements(type) : bits_of(type) / 8.0;
}

double decode_in_blocks(data_type type, const std::byte* block, std::int64_t offset) {
    const int elements = block_elements(type);
    const std::int64_t index = (offset % elements + elements) % elements;
    return element_of(type, block_reader{block + (offset - index) / elements * block_bytes(type)},
                      static_cast<int>(index));
}

void fill_blocks(data_type type, std::span<std::byte> blocks, std::uint64_t seed) {
    host_tensor{{u8, {blocks.size()}}, blocks.data()}.fill_random_bits(seed);
    const std::size_t bytes = block_bytes(type);
    for (std::size_t first = 0; first + bytes <= blocks.size(); first += bytes)
        set_factors(type, &blocks[first]);
}

layout blocks_along_k(data_type type, const dims& shape) {
    dims order;
    while (order.size() < shape.size())
        order.push_back(static_cast<std::int64_t>(order.size()));
    std::swap(order[order.size() - 2], order[order.size() - 1]);
    return {type, shape, dense_strides(shape, order)};
}

} // namespace primlet::oracle
