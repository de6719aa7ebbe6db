// Copies between layouts, for elements of one size.
#pragma once

#include "cpu/convert/kernels.hpp"
#include "cpu/simd/partial.hpp"

namespace primlet::cpu::PRIMLET_TIER {

PRIMLET_INLINE void copy_bytes(std::byte* to, const std::byte* from, std::int64_t bytes) {
    if (bytes < vector_bytes)
        return copy_short<vector_bytes / 2>(to, from, bytes);
    for (std::int64_t done = 0; done < bytes - vector_bytes; done += vector_bytes)
        store_raw(to + done, load_raw<vbyte>(from + done));
    store_raw(to + bytes - vector_bytes, load_raw<vbyte>(from + bytes - vector_bytes));
}

inline void stream_rows(const move_args& args) {
    for (std::int64_t row = 0; row < args.rows; ++row) {
        const std::byte* const from = args.from + row * args.from_row_stride;
        std::byte* const to = args.to + row * args.to_row_stride;
        std::int64_t done = smaller(args.columns, -address_of(to) % cache_line);
        copy_short(to, from, done);
        for (; done + cache_line <= args.columns; done += cache_line)
            stream_line(to + done, from + done);
        copy_short(to + done, from + done, args.columns - done);
    }
}

/// 16 bytes from each of `Blocks` places. Loading them into position spares the shuffles that cross 128 bits.
template <class T, int Blocks>
PRIMLET_INLINE auto load_blocks(const std::byte* from, std::int64_t step) {
    if constexpr (Blocks == 1)
        return load_raw<raw<T, 16 / sizeof(T)>>(from);
    else
        return join(load_blocks<T, Blocks / 2>(from, step), load_blocks<T, Blocks / 2>(from + Blocks / 2 * step, step));
}

/// Transposes `Blocks` squares of 16 bytes a side that lie one below another. Strides count bytes.
template <class T, int Blocks>
PRIMLET_INLINE void transpose_squares(const std::byte* from, std::int64_t from_stride, std::byte* to,
                                      std::int64_t to_stride) {
    constexpr int side = 16 / sizeof(T);
    constexpr int count = side * Blocks;
    constexpr auto zip_low = [](int lane) { return lane % 2 * count + lane / side * side + lane % side / 2; };
    constexpr auto zip_high = [](int lane) { return lane % 2 * count + lane / side * side + (lane % side + side) / 2; };
    raw<T, count> lines[side];
    PRIMLET_UNROLL
    for (int line = 0; line < side; ++line)
        lines[line] = load_blocks<T, Blocks>(from + line * from_stride, side * from_stride);
    PRIMLET_UNROLL
    for (int round = 0; round < __builtin_ctz(side); ++round) {
        raw<T, count> zipped[side];
        PRIMLET_UNROLL
        for (int line = 0; line < side / 2; ++line) {
            zipped[2 * line] = shuffle<count, zip_low>(lines[line], lines[line + side / 2]);
            zipped[2 * line + 1] = shuffle<count, zip_high>(lines[line], lines[line + side / 2]);
        }
        PRIMLET_UNROLL
        for (int line = 0; line < side; ++line)
            lines[line] = zipped[line];
    }
    PRIMLET_UNROLL
    for (int line = 0; line < side; ++line)
        store_raw(to + line * to_stride, lines[line]);
}

/// From dense rows to dense columns. At an edge the squares step back, and overlap the ones before.
template <class T, int Blocks = vector_bytes / 16>
PRIMLET_INLINE void transpose_matrix(const move_args args) {
    constexpr std::int64_t bytes = sizeof(T);
    constexpr std::int64_t side = 16 / bytes;
    if constexpr (Blocks > 1)
        if (args.rows < side * Blocks)
            return transpose_matrix<T, 1>(args);
    for (std::int64_t next_column = 0; next_column < args.columns; next_column += side)
        for (std::int64_t next_row = 0; next_row < args.rows; next_row += side * Blocks) {
            const std::int64_t row = smaller(next_row, args.rows - side * Blocks);
            const std::int64_t column = smaller(next_column, args.columns - side);
            transpose_squares<T, Blocks>(
                args.from + (row * args.from_row_stride + column) * bytes, args.from_row_stride * bytes,
                args.to + (column * args.to_column_stride + row) * bytes, args.to_column_stride * bytes);
        }
}

PRIMLET_INLINE move_args with_axes_swapped(const move_args& args) {
    return {args.from,
            args.from_column_stride,
            args.from_row_stride,
            args.to,
            args.to_column_stride,
            args.to_row_stride,
            args.columns,
            args.rows};
}

template <class T>
PRIMLET_INLINE void move_each(const move_args args) {
    constexpr std::int64_t bytes = sizeof(T);
    for (std::int64_t row = 0; row < args.rows; ++row) {
        const std::byte* from = args.from + row * args.from_row_stride * bytes;
        std::byte* to = args.to + row * args.to_row_stride * bytes;
        std::int64_t column = 0;
        if (args.from_column_stride == 0 && args.to_column_stride == 1)
            for (; column + lanes_of<T> <= args.columns; column += lanes_of<T>)
                store_raw(to + column * bytes, raw<T>{} + load_raw<T>(from));
#pragma GCC unroll 4
        for (; column < args.columns; ++column)
            store_raw(to + column * args.to_column_stride * bytes,
                      load_raw<T>(from + column * args.from_column_stride * bytes));
    }
}

template <class T>
[[gnu::flatten]] void rearrange(const move_args& given) {
    constexpr std::int64_t bytes = sizeof(T);
    const move_args args =
        given.from_row_stride == 1 && given.from_column_stride != 1 ? with_axes_swapped(given) : given;
    if (args.from_column_stride == 1 && args.to_column_stride == 1)
        for (std::int64_t row = 0; row < args.rows; ++row)
            copy_bytes(args.to + row * args.to_row_stride * bytes, args.from + row * args.from_row_stride * bytes,
                       args.columns * bytes);
    else if (args.from_column_stride == 1 && args.to_row_stride == 1 && smaller(args.rows, args.columns) * bytes >= 16)
        transpose_matrix<T>(args);
    else
        move_each<T>(given.columns < smaller(given.rows, 8) ? with_axes_swapped(given) : given);
}

} // namespace primlet::cpu::PRIMLET_TIER
