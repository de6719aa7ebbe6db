// Copies between layouts, for elements of one size.
#pragma once

#include "cpu/convert/tier/transpose.hpp"
#include "cpu/simd/partial.hpp"

namespace primlet::cpu::convert::PRIMLET_TIER {

PRIMLET_INLINE void copy_bytes(std::byte* to, const std::byte* from, std::int64_t bytes) {
    if (bytes < vector_bytes)
        return copy_short<vector_bytes / 2>(to, from, bytes);
    for (std::int64_t done = 0; done < bytes - vector_bytes; done += vector_bytes)
        store_raw(to + done, load_raw<vbyte>(from + done));
    store_raw(to + bytes - vector_bytes, load_raw<vbyte>(from + bytes - vector_bytes));
}

template <int Bytes>
PRIMLET_INLINE void copy_piece(std::byte* to, const std::byte* from) {
    store_raw(to, load_raw<raw<std::uint8_t, Bytes>>(from));
}

/// Calls visit(copy), where copy(to, from) moves that many bytes. Under 2 * Piece of them are one piece, or two that
/// overlap. Choosing that once is far faster than choosing it for each row.
template <int Piece, class Visit>
PRIMLET_INLINE void with_short_copy(std::int64_t bytes, Visit visit) {
    if constexpr (Piece > 1)
        if (bytes < Piece)
            return with_short_copy<Piece / 2>(bytes, visit);
    if (Piece == 1 || bytes == Piece)
        return visit([](std::byte* to, const std::byte* from) { copy_piece<Piece>(to, from); });
    visit([last = bytes - Piece](std::byte* to, const std::byte* from) {
        copy_piece<Piece>(to, from);
        copy_piece<Piece>(to + last, from + last);
    });
}

/// Copies dense rows. The arguments count bytes.
[[gnu::flatten, gnu::noinline]] inline void copy_rows(const move_args& given) {
    const move_args args = given;
    const auto for_each_row = [&](auto copy) {
#pragma GCC unroll 2
        for (std::int64_t row = 0; row < args.rows; ++row)
            copy(args.to + row * args.to_row_stride, args.from + row * args.from_row_stride);
    };
    if (args.columns >= 2 * vector_bytes)
        for_each_row([&](std::byte* to, const std::byte* from) { copy_bytes(to, from, args.columns); });
    else if (args.columns > 0)
        with_short_copy<vector_bytes>(args.columns, for_each_row);
}

inline void stream_rows(const move_args& args) {
    // A line that is written in part must be read first, and the non-temporal stores would queue up behind that read.
    if (args.rows > 1 && (address_of(args.to) | args.to_row_stride | args.columns) % cache_line != 0)
        for (std::int64_t row = 0; row < args.rows; ++row)
            for (const std::int64_t edge : {std::int64_t{0}, args.columns})
                if (const std::uintptr_t at = address_of(args.to + row * args.to_row_stride) + edge;
                    at % cache_line != 0)
                    prefetch_to_l2(at);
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
PRIMLET_INLINE void move_each(const move_args& given) {
    const move_args args = given.columns < smaller(given.rows, 8) ? with_axes_swapped(given) : given;
    constexpr std::int64_t bytes = sizeof(T);
    for (std::int64_t row = 0; row < args.rows; ++row) {
        const std::byte* from = args.from + row * args.from_row_stride * bytes;
        std::byte* to = args.to + row * args.to_row_stride * bytes;
#pragma GCC unroll 4
        for (std::int64_t column = 0; column < args.columns; ++column)
            store_raw(to + column * args.to_column_stride * bytes,
                      load_raw<T>(from + column * args.from_column_stride * bytes));
    }
}

/// Fills each dense row with one value.
template <class T>
PRIMLET_INLINE void fill_rows(const move_args args) {
    constexpr std::int64_t bytes = sizeof(T);
    for (std::int64_t row = 0; row < args.rows; ++row) {
        const raw<T> values = raw<T>{} + load_raw<T>(args.from + row * args.from_row_stride * bytes);
        std::byte* const to = args.to + row * args.to_row_stride * bytes;
        std::int64_t column = 0;
        for (; column + lanes_of<T> <= args.columns; column += lanes_of<T>)
            store_raw(to + column * bytes, values);
        if constexpr (has_masks)
            store_bytes_up_to(to + column * bytes, values, (args.columns - column) * bytes);
        else
            for (; column < args.columns; ++column)
                store_raw(to + column * bytes, T{values[0]});
    }
}

template <class T>
PRIMLET_INLINE void transpose_any(move_args args) {
    constexpr std::int64_t bytes = sizeof(T);
    constexpr std::int64_t side = 16 / bytes;
    if (smaller(args.rows, args.columns) >= side)
        return transpose_matrix<T>(args);
    const auto are_channels = [](std::int64_t count, std::int64_t limit) { return count > 1 && count < limit; };
    if (are_channels(args.columns, side) && args.from_row_stride == args.columns) {
        const std::int64_t done = transpose_channels<T, true>(args);
        args.from += done * args.columns * bytes;
        args.to += done * bytes;
        args.rows -= done;
    } else if (are_channels(args.rows, side) && args.to_column_stride == args.rows) {
        const std::int64_t done = transpose_channels<T, false>(args);
        args.from += done * bytes;
        args.to += done * args.rows * bytes;
        args.columns -= done;
    }
    move_each<T>(args);
}

template <class T>
[[gnu::flatten]] void rearrange(const move_args& given) {
    constexpr std::int64_t bytes = sizeof(T);
    const move_args args =
        given.from_row_stride == 1 && given.from_column_stride != 1 ? with_axes_swapped(given) : given;
    if (args.from_column_stride == 1 && args.to_column_stride == 1)
        copy_rows({args.from, args.from_row_stride * bytes, 1, args.to, args.to_row_stride * bytes, 1, args.rows,
                   args.columns * bytes});
    else if (args.from_column_stride == 1 && args.to_row_stride == 1)
        transpose_any<T>(args);
    else if (given.from_column_stride == 0 && given.to_column_stride == 1)
        fill_rows<T>(given);
    else
        move_each<T>(given);
}

} // namespace primlet::cpu::convert::PRIMLET_TIER
