// Transposes from dense rows to dense columns, for elements of one size.
#pragma once

#include "cpu/convert/kernels.hpp"
#include "cpu/simd/raw.hpp"

namespace primlet::cpu::PRIMLET_TIER {

/// 16 bytes from each place_of(block). Loading them into position spares the shuffles that cross 128 bits.
template <class T, int Blocks, int First = 0, class Place>
PRIMLET_INLINE auto load_blocks(Place place_of) {
    if constexpr (Blocks == 1)
        return load_raw<raw<T, 16 / sizeof(T)>>(place_of(First));
    else
        return join(load_blocks<T, Blocks / 2, First>(place_of),
                    load_blocks<T, Blocks / 2, First + Blocks / 2>(place_of));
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

/// Line `Target` of 16 bytes, when as many pixels as a line has elements are split into channels or joined from them.
template <class T, int Channels, bool Split, int Target, int Source = Channels - 1>
PRIMLET_INLINE auto regrouped(const raw<T, 16 / sizeof(T)>* lines) {
    constexpr auto pick = [](int lane) {
        constexpr int side = 16 / sizeof(T);
        const int place = Target * side + lane;
        const int origin = Split ? lane * Channels + Target : place % Channels * side + place / Channels;
        return origin / side == Source ? side + origin % side : Source == 1 ? origin % side : lane;
    };
    if constexpr (Source == 0)
        return lines[0];
    else
        return shuffle<16 / sizeof(T), pick>(regrouped<T, Channels, Split, Target, Source - 1>(lines), lines[Source]);
}

/// split_channels or join_channels for a few channels, where a square would be mostly waste.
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

/// From adjoining rows of under 16 bytes, such as pixels, to dense columns. Each row's load runs into the next rows.
/// Returns how many rows it did, which leaves the last ones.
template <class T>
PRIMLET_INLINE std::int64_t split_channels(const move_args args) {
    constexpr std::int64_t bytes = sizeof(T);
    std::int64_t row = 0;
    for (; row + lanes_of<T> + 8 / bytes <= args.rows; row += lanes_of<T>)
        transpose_squares<T, vector_bytes / 16>(args.from + row * args.columns * bytes, args.columns * bytes,
                                                args.to + row * bytes, args.to_column_stride * bytes, args.columns);
    return row;
}

/// The other way, from a few dense rows. Each column's store runs into the next columns, which then overwrite it.
/// Returns how many columns it did.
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

/// From dense rows to dense columns. At an edge the squares step back, and overlap the ones before.
template <class T, int Blocks = vector_bytes / 16>
PRIMLET_INLINE void transpose_matrix(const move_args args) {
    constexpr std::int64_t bytes = sizeof(T);
    constexpr std::int64_t side = 16 / bytes;
    if constexpr (Blocks > 1)
        if (args.rows < side * Blocks)
            return transpose_matrix<T, 1>(args);
    // A whole line of each row at once, since rows that crowd a cache set do not stay for a second visit. Narrower
    // elements would then have too many lines of the output open.
    const bool revisits_rows = vector_bytes < cache_line &&
                               __builtin_llabs(args.from_row_stride) * bytes <= longest_revisited_row &&
                               args.to_column_stride * bytes % 2048 == 0;
    const std::int64_t band = bytes >= 4 && !revisits_rows ? cache_line / bytes : side;
    for (std::int64_t first = 0; first < args.columns; first += band)
        for (std::int64_t next_row = 0; next_row < args.rows; next_row += side * Blocks)
            for (std::int64_t next_column = first; next_column < smaller(first + band, args.columns);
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

} // namespace primlet::cpu::PRIMLET_TIER
