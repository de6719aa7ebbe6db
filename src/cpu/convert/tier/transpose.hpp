// Transposes from dense rows to dense columns, for elements of one size.
#pragma once

#include "core/arithmetic.hpp"
#include "cpu/convert/kernels.hpp"
#include "cpu/runtime/aliasing.hpp"
#include "cpu/simd/raw.hpp"

namespace primlet::cpu::convert::PRIMLET_TIER {

/// Loads 16 bytes from each address_of_block(block). Loading them into position spares the shuffles that cross 128
/// bits. GCC does so only if each is one element of the vector.
template <class T, int Blocks, class AddressOf>
PRIMLET_INLINE auto load_blocks(AddressOf address_of_block) {
    using whole = raw<T, 16 / sizeof(T) * Blocks>;
    if constexpr (Blocks == 1)
        return load_raw<whole>(address_of_block(0));
    else
        return [&]<int... Block>(std::integer_sequence<int, Block...> /*all*/) {
            return bits_as<whole>(raw<core::int128, Blocks>{load_raw<core::int128>(address_of_block(Block))...});
        }(std::make_integer_sequence<int, Blocks>{});
}

/// Transposes `Blocks` squares that lie one below another, and writes their first `columns`. Strides count bytes.
template <class T, int Blocks>
PRIMLET_INLINE void transpose_squares(const std::byte* from, std::int64_t from_stride, std::byte* to,
                                      std::int64_t to_stride, std::int64_t columns = 16) {
    constexpr int side = 16 / sizeof(T);
    raw<T, side * Blocks> lines[side];
    for_each_of<side>([&](int line) {
        lines[line] =
            load_blocks<T, Blocks>([&](int block) { return from + line * from_stride + block * side * from_stride; });
    });
    transpose_lines<T, Blocks>(lines);
    for_each_of<side>([&](int line) {
        if (line < columns)
            store_raw(to + line * to_stride, lines[line]);
    });
}

/// Takes every other 16 bytes of a, and then of b.
template <int First, class Raw>
PRIMLET_INLINE Raw alternate_blocks(Raw a, Raw b) {
    using words = raw<std::uint64_t, 8>;
    constexpr auto pick = [](int lane) { return lane / 2 * 4 + 2 * First + lane % 2; };
    return bits_as<Raw>(shuffle<8, pick>(bits_as<words>(a), bits_as<words>(b)));
}

/// Transposes a square that is a cache line a side. It takes more shuffles than transpose_squares, and a quarter of
/// the loads, so a row need not stay in L1. Strides count bytes.
template <class T>
[[gnu::flatten, gnu::noinline]] void transpose_whole_lines(const std::byte* from, std::int64_t from_stride,
                                                           std::byte* to, std::int64_t to_stride) {
    constexpr int side = 16 / sizeof(T);
    raw<T, 4 * side> quarters[4][side];
    PRIMLET_UNROLL
    for (auto& quarter : quarters) {
        PRIMLET_UNROLL
        for (auto& line : quarter) {
            line = load_raw<raw<T, 4 * side>>(from);
            from += from_stride;
            asm("" : "+r"(from)); // Otherwise GCC works out every address first, and spills them.
        }
        transpose_lines<T, 4>(quarter);
    }
    PRIMLET_UNROLL
    for (int line = 0; line < side; ++line, to += to_stride) {
        const auto even_upper = alternate_blocks<0>(quarters[0][line], quarters[1][line]);
        const auto odd_upper = alternate_blocks<1>(quarters[0][line], quarters[1][line]);
        const auto even_lower = alternate_blocks<0>(quarters[2][line], quarters[3][line]);
        const auto odd_lower = alternate_blocks<1>(quarters[2][line], quarters[3][line]);
        store_raw(to, alternate_blocks<0>(even_upper, even_lower));
        store_raw(to + side * to_stride, alternate_blocks<0>(odd_upper, odd_lower));
        store_raw(to + 2 * side * to_stride, alternate_blocks<1>(even_upper, even_lower));
        store_raw(to + 3 * side * to_stride, alternate_blocks<1>(odd_upper, odd_lower));
    }
}

/// Returns 16-byte vector number `Target`, when as many pixels as a vector has elements are split into channels or
/// joined from them.
template <class T, int Channels, bool Split, int Target, int Source = Channels - 1>
PRIMLET_INLINE auto regrouped(const raw<T, 16 / sizeof(T)>* lines) {
    constexpr auto pick = [](int lane) {
        constexpr int side = 16 / sizeof(T);
        const int position = Target * side + lane;
        const int origin = Split ? lane * Channels + Target : position % Channels * side + position / Channels;
        return origin / side == Source ? side + origin % side : Source == 1 ? origin % side : lane;
    };
    if constexpr (Source == 0)
        return lines[0];
    else
        return shuffle<16 / sizeof(T), pick>(regrouped<T, Channels, Split, Target, Source - 1>(lines), lines[Source]);
}

/// Does the work of split_channels or join_channels for two to four channels, where a square would be mostly waste.
template <class T, int Channels, bool Split>
PRIMLET_INLINE std::int64_t regroup_channels(const move_args args) {
    constexpr int side = 16 / sizeof(T);
    const auto in_pixels = [](std::int64_t pixel, int line) {
        return (pixel * Channels + line * side) * std::int64_t{sizeof(T)};
    };
    const auto in_planes = [&](std::int64_t pixel, int line) {
        return (line * (Split ? args.to_column_stride : args.from_row_stride) + pixel) * std::int64_t{sizeof(T)};
    };
    std::int64_t pixel = 0;
    for (; pixel + side <= (Split ? args.rows : args.columns); pixel += side) {
        raw<T, side> lines[Channels];
        for_each_of<Channels>([&](int line) {
            lines[line] =
                load_raw<raw<T, side>>(Split ? args.from + in_pixels(pixel, line) : args.from + in_planes(pixel, line));
        });
        [&]<int... Line>(std::integer_sequence<int, Line...>) {
            (store_raw(Split ? args.to + in_planes(pixel, Line) : args.to + in_pixels(pixel, Line),
                       regrouped<T, Channels, Split, Line>(lines)),
             ...);
        }(std::make_integer_sequence<int, Channels>{});
    }
    return pixel;
}

/// Transposes adjoining rows of under 16 bytes, such as pixels, to dense columns. Each row's load overruns into the
/// next rows, so it leaves the last ones, and returns how many it did.
template <class T>
PRIMLET_INLINE std::int64_t split_channels(const move_args args) {
    constexpr std::int64_t bytes = sizeof(T);
    std::int64_t row = 0;
    for (; row + lanes_of<T> + 8 / bytes <= args.rows; row += lanes_of<T>)
        transpose_squares<T, vector_bytes / 16>(args.from + row * args.columns * bytes, args.columns * bytes,
                                                args.to + row * bytes, args.to_column_stride * bytes, args.columns);
    return row;
}

/// Transposes a few dense rows to adjoining columns. Each column's store overruns into the next columns, which then
/// overwrite it. It returns how many columns it did.
template <class T>
PRIMLET_INLINE std::int64_t join_channels(const move_args args) {
    constexpr std::int64_t bytes = sizeof(T);
    constexpr int side = 16 / bytes;
    std::int64_t column = 0;
    for (; column + side + side / 2 <= args.columns; column += side) {
        raw<T, side> lines[side];
        for_each_of<side>([&](int line) {
            lines[line] = load_raw<raw<T, side>>(
                args.from + (smaller(line, args.rows - 1) * args.from_row_stride + column) * bytes);
        });
        transpose_lines<T, 1>(lines);
        for_each_of<side>([&](int line) { store_raw(args.to + (column + line) * args.rows * bytes, lines[line]); });
    }
    return column;
}

/// If the rows alias, they do not stay in L1 for a second visit, so this transposes the columns that fill whole cache
/// lines. It returns how many it did.
template <class T>
PRIMLET_INLINE std::int64_t transpose_aliasing_rows(const move_args& args) {
    constexpr std::int64_t bytes = sizeof(T);
    constexpr std::int64_t side = cache_line / bytes;
    const std::int64_t from_stride = args.from_row_stride * bytes;
    const std::int64_t to_stride = args.to_column_stride * bytes;
    // If the columns alias as well, the loop goes down them. Then only narrow elements gain, whose squares are tall.
    const bool follows_rows = rows_alias(64, from_stride) && !rows_alias(128, to_stride);
    if (!follows_rows && (bytes >= 4 || !rows_alias(256, from_stride)))
        return 0;
    const std::int64_t columns = args.columns & -side;
    const std::int64_t block_columns = follows_rows ? columns : side;
    for (std::int64_t first = 0; first < columns; first += block_columns)
        for (std::int64_t next_row = 0; next_row < args.rows; next_row += side)
            for (std::int64_t column = first; column < first + block_columns; column += side) {
                const std::int64_t row = smaller(next_row, args.rows - side);
                transpose_whole_lines<T>(args.from + row * from_stride + column * bytes, from_stride,
                                         args.to + column * to_stride + row * bytes, to_stride);
            }
    return columns;
}

/// Transposes dense rows to dense columns. At an edge the squares move back, and overlap the ones before.
template <class T, int Blocks = vector_bytes / 16>
PRIMLET_INLINE void transpose_matrix(const move_args args) {
    constexpr std::int64_t bytes = sizeof(T);
    constexpr std::int64_t side = 16 / bytes;
    if constexpr (Blocks > 1)
        if (args.rows < side * Blocks)
            return transpose_matrix<T, 1>(args);
    // Wide elements take a whole cache line of each row at once, since aliasing rows do not stay for a second visit.
    // Narrower elements would then have too many lines of the output open.
    constexpr std::int64_t block_columns = bytes >= 4 ? cache_line / bytes : side;
    std::int64_t first = 0;
    if constexpr (Blocks * 16 == cache_line)
        first = transpose_aliasing_rows<T>(args);
    for (; first < args.columns; first += block_columns)
        for (std::int64_t next_row = 0; next_row < args.rows; next_row += side * Blocks)
            for (std::int64_t next_column = first; next_column < smaller(first + block_columns, args.columns);
                 next_column += side) {
                const std::int64_t row = smaller(next_row, args.rows - side * Blocks);
                const std::int64_t column = smaller(next_column, args.columns - side);
                transpose_squares<T, Blocks>(
                    args.from + (row * args.from_row_stride + column) * bytes, args.from_row_stride * bytes,
                    args.to + (column * args.to_column_stride + row) * bytes, args.to_column_stride * bytes);
            }
}

/// Splits or joins the channels of most pixels, and returns how many those were.
template <class T, bool Split, int Few = 2>
PRIMLET_INLINE std::int64_t transpose_channels(const move_args& args) {
    if constexpr (Few * sizeof(T) >= 16)
        return 0;
    else if constexpr (Few > 4)
        return Split ? split_channels<T>(args) : join_channels<T>(args);
    else
        return (Split ? args.columns : args.rows) == Few ? regroup_channels<T, Few, Split>(args)
                                                         : transpose_channels<T, Split, Few + 1>(args);
}

} // namespace primlet::cpu::convert::PRIMLET_TIER
