// Converts between 4-bit integers and bytes.
#pragma once

#include "cpu/convert/kernels.hpp"
#include "cpu/simd/conversions.hpp"

namespace primlet::cpu::convert::PRIMLET_TIER {

/// Calls whole<Count>(column, byte) for each vector of bytes in a dense row of nibbles, and single(column, nibble) for
/// the rest.
template <class Whole, class Single>
PRIMLET_INLINE void along_nibbles(std::int64_t first, std::int64_t stride, std::int64_t count, Whole whole,
                                  Single single) {
    std::int64_t column = 0;
    if (stride == 1) {
        if ((first & 1) != 0 && count > 0)
            single(column++, first);
        for (; column + vector_bytes <= count; column += vector_bytes)
            whole.template operator()<vector_bytes>(column, (first + column) >> 1);
        for (; column + 16 <= count; column += 16) // Quantisation groups and GEMM's panels are multiples of this.
            whole.template operator()<16>(column, (first + column) >> 1);
    }
    for (; column < count; ++column)
        single(column, first + column * stride);
}

[[gnu::flatten]] inline void unpack_nibbles(const move_args& args, int first, bool is_signed) {
    const std::uint8_t sign = is_signed ? 8 : 0;
    const auto* const from = reinterpret_cast<const std::uint8_t*>(args.from);
    for (std::int64_t row = 0; row < args.rows; ++row) {
        auto* const to = reinterpret_cast<std::uint8_t*>(args.to) + row * args.to_row_stride;
        along_nibbles(
            first + row * args.from_row_stride, args.from_column_stride, args.columns,
            [&]<int Count>(std::int64_t column, std::int64_t byte) {
                using pairs = raw<std::uint16_t, Count / 2>;
                const pairs wide = to_u16(load_raw<raw<std::uint8_t, Count / 2>>(from + byte));
                store_raw(to + column, (bits_as<raw<std::uint8_t, Count>>((wide | wide << 4) & 0x0F0F) ^ sign) - sign);
            },
            [&](std::int64_t column, std::int64_t nibble) {
                to[column] = static_cast<std::uint8_t>(((from[nibble >> 1] >> (nibble & 1) * 4 & 15) ^ sign) - sign);
            });
    }
}

[[gnu::flatten]] inline void pack_nibbles(const move_args& args, int first, bool is_signed) {
    // With the sign bit flipped, both kinds of byte compare as unsigned.
    const std::uint8_t sign = is_signed ? 0x80 : 0;
    const std::uint8_t least = is_signed ? 0x78 : 0;
    const std::uint8_t most = least + 15;
    const auto limited = [=](auto bytes) {
        bytes ^= sign;
        bytes = bytes < least ? least : bytes;
        return (bytes > most ? most : bytes) & 15;
    };
    auto* const to = reinterpret_cast<std::uint8_t*>(args.to);
    for (std::int64_t row = 0; row < args.rows; ++row) {
        const auto* const from = reinterpret_cast<const std::uint8_t*>(args.from) + row * args.from_row_stride;
        along_nibbles(
            first + row * args.to_row_stride, args.to_column_stride, args.columns,
            [&]<int Count>(std::int64_t column, std::int64_t byte) {
                const auto pairs =
                    bits_as<raw<std::uint16_t, Count / 2>>(limited(load_raw<raw<std::uint8_t, Count>>(from + column)));
                store_raw(to + byte, __builtin_convertvector(pairs | pairs >> 4, raw<std::uint8_t, Count / 2>));
            },
            [&](std::int64_t column, std::int64_t nibble) {
                const auto shift = static_cast<int>(nibble & 1) * 4;
                to[nibble >> 1] =
                    static_cast<std::uint8_t>((to[nibble >> 1] & 0xF0 >> shift) | limited(from[column]) << shift);
            });
    }
}

} // namespace primlet::cpu::convert::PRIMLET_TIER
