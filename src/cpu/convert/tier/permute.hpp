// Copies between layouts whose inner axes are short. See permute_args.
#pragma once

#include "cpu/convert/tier/rearrange.hpp"

namespace primlet::cpu::convert::PRIMLET_TIER {

/// Transposes `Blocks` squares of 16 bytes a side, which lie one below another. row_at and column_at give the address
/// of each row in `from` and of each column in `to`. If this shares its body with transpose_squares, GCC spills the
/// vectors, and it takes up to twice as long.
template <class T, int Blocks>
PRIMLET_INLINE void transpose_listed_squares(auto row_at, auto column_at) {
    constexpr int side = 16 / sizeof(T);
    raw<T, side * Blocks> lines[side];
    for_each_of<side>([&](int line) {
        lines[line] = load_blocks<T, Blocks>([&](int block) { return row_at(block * side + line); });
    });
    transpose_lines<T, Blocks>(lines);
    for_each_of<side>([&](int line) { store_raw(column_at(line), lines[line]); });
}

/// Calls visit(first) for each piece of a length. The last piece moves back, and overlaps the one before.
template <int Piece, class Visit>
PRIMLET_INLINE void for_each_start(std::int64_t length, Visit visit) {
    for (std::int64_t next = 0; next < length; next += Piece)
        visit(smaller(next, length - Piece));
}

/// Addresses that an inner loop keeps in registers. The compiler would otherwise read the table again after each store.
template <int Count, class Byte>
struct held_addresses {
    PRIMLET_INLINE held_addresses(Byte* first, const std::int64_t* starts) {
        for_each_of<Count>([&](int index) { addresses[index] = first + starts[index]; });
    }
    [[nodiscard]] PRIMLET_INLINE auto plus(std::int64_t offset) const {
        return [this, offset](int index) { return addresses[index] + offset; };
    }

    Byte* addresses[Count];
};

template <class Byte>
PRIMLET_INLINE auto listed_addresses(Byte* first, const std::int64_t* starts) {
    return [=](int index) { return first + starts[index]; };
}

/// Goes down the columns in the tallest stacks of squares that fit. Like transpose_matrix, it takes a whole cache line
/// of each row at once if the elements are wide.
template <class T, int Blocks = vector_bytes / 16>
[[gnu::flatten, gnu::noinline]] void permute_squares(const permute_args& given) {
    constexpr int bytes = sizeof(T);
    constexpr int side = 16 / bytes;
    constexpr int height = side * Blocks;
    constexpr int block_columns = bytes >= 4 ? cache_line / bytes : side;
    if constexpr (Blocks > 1)
        if (given.rows < height)
            return permute_squares<T, Blocks / 2>(given);
    const permute_args args = given;
    for (std::int64_t matrix = 0; matrix < args.batch; ++matrix) {
        const std::byte* const from = args.from + matrix * args.from_batch_stride;
        std::byte* const to = args.to + matrix * args.to_batch_stride;
        std::int64_t first = 0;
        for (; block_columns > side && first + block_columns <= args.columns; first += block_columns)
            for_each_start<height>(args.rows, [&](std::int64_t row) {
                const held_addresses<height, const std::byte> rows{from + first * bytes, args.row_starts + row};
                for_each_of<block_columns / side>([&](int square) {
                    transpose_listed_squares<T, Blocks>(
                        rows.plus(square * 16),
                        listed_addresses(to + row * bytes, args.column_starts + first + square * side));
                });
            });
        for (; first < args.columns; first += side) {
            const std::int64_t column = smaller(first, args.columns - side);
            const held_addresses<side, std::byte> columns{to, args.column_starts + column};
            for_each_start<height>(args.rows, [&](std::int64_t row) {
                transpose_listed_squares<T, Blocks>(listed_addresses(from + column * bytes, args.row_starts + row),
                                                    columns.plus(row * bytes));
            });
        }
    }
}

/// Calls copy(to, from) for each element, in the order of `to` unless that makes the inner loop very short.
template <class Copy>
[[gnu::flatten, gnu::noinline]] void for_each_element(const permute_args& given, Copy copy) {
    const permute_args args = given;
    const bool along_rows = args.rows < smaller(args.columns, 8);
    for (std::int64_t matrix = 0; matrix < args.batch; ++matrix) {
        const std::byte* const from = args.from + matrix * args.from_batch_stride;
        std::byte* const to = args.to + matrix * args.to_batch_stride;
        for (std::int64_t row = 0; along_rows && row < args.rows; ++row) {
            const std::byte* const source = from + args.row_starts[row];
#pragma GCC unroll 2
            for (std::int64_t column = 0; column < args.columns; ++column)
                copy(to + row * args.to_row_stride + args.column_starts[column],
                     source + column * args.from_column_stride);
        }
        for (std::int64_t column = 0; !along_rows && column < args.columns; ++column) {
            std::byte* const target = to + args.column_starts[column];
#pragma GCC unroll 2
            for (std::int64_t row = 0; row < args.rows; ++row) {
                const std::byte* const source = from + column * args.from_column_stride + args.row_starts[row];
                prefetch_to_l1(address_of(source) + 2 * cache_line); // The rows are too many streams for the hardware.
                copy(target + row * args.to_row_stride, source);
            }
        }
    }
}

inline void permute(const permute_args& args) {
    const std::int64_t bytes = args.element_bytes;
    if (args.from_column_stride == bytes && args.to_row_stride == bytes &&
        smaller(args.rows, args.columns) * bytes >= 16) {
        switch (bytes) {
        case 1: return permute_squares<std::uint8_t>(args);
        case 2: return permute_squares<std::uint16_t>(args);
        case 4: return permute_squares<std::uint32_t>(args);
        case 8: return permute_squares<std::uint64_t>(args);
        default: break;
        }
    }
    if (bytes < 2 * vector_bytes)
        return with_short_copy<vector_bytes>(bytes, [&](auto copy) { for_each_element(args, copy); });
    for_each_element(args, [bytes](std::byte* to, const std::byte* from) { copy_bytes(to, from, bytes); });
}

} // namespace primlet::cpu::convert::PRIMLET_TIER
