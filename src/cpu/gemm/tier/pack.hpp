// Packs operands into rows of words.
#pragma once

#include "cpu/gemm/helpers.hpp"
#include "cpu/simd/integers.hpp"
#include "cpu/simd/partial.hpp"

namespace primlet::cpu::gemm::PRIMLET_TIER {

PRIMLET_INLINE void copy_dense_rows(strided_matrix<const float> from, std::int64_t rows, std::int64_t columns,
                                    float* to, std::int64_t to_stride) {
    const std::int64_t whole = columns & -lanes;
    for (std::int64_t row = 0; row < rows; ++row, from.data += from.row_stride, to += to_stride) {
        for (std::int64_t column = 0; column < whole; column += lanes)
            store(to + column, load(from.data + column));
        if (whole < columns)
            store(to + whole, load_first(from.data + whole, static_cast<int>(columns - whole)));
    }
}

/// Reads up to a vector's `bytes` from each of up to `lanes` lines, and writes a line for each of their words.
PRIMLET_INLINE void transpose_square(dense_rows<const std::byte> from, std::int64_t lines, std::int64_t bytes,
                                     float* to, std::int64_t to_stride) {
    vfloat square[lanes];
    PRIMLET_UNROLL
    for (int line = 0; line < lanes; ++line)
        square[line] = bits_as<vfloat>(line < lines ? load_padded(from.data + line * from.stride, bytes) : vbyte{});
    transpose(square);
    PRIMLET_UNROLL
    for (int line = 0; line < lanes; ++line)
        if (line * word_bytes < bytes)
            store(to + line * to_stride, square[line]);
}

[[gnu::flatten]] inline void transpose_words(dense_rows<const std::byte> from, std::int64_t columns, std::int64_t bytes,
                                             float* to, std::int64_t to_stride) {
    for (std::int64_t column = 0; column < columns; column += lanes) {
        const auto transpose_at = [&](std::int64_t at, std::int64_t lines, std::int64_t length) {
            transpose_square({from.data + column * from.stride + at, from.stride}, lines, length,
                             to + (at >> 2) * to_stride + column, to_stride);
        };
        std::int64_t at = 0;
        // Whole squares have their own loop, where the compiler drops the tests for an edge.
        if (column + lanes <= columns)
            for (; at + vector_bytes <= bytes; at += vector_bytes)
                transpose_at(at, lanes, vector_bytes);
        for (; at < bytes; at += vector_bytes)
            transpose_at(at, columns - column, bytes - at);
    }
}

inline void copy_matrix(strided_matrix<const float> from, std::int64_t rows, std::int64_t columns, float* to,
                        std::int64_t to_stride) {
    if (from.column_stride == 1 || columns == 1)
        return copy_dense_rows(from, rows, columns, to, to_stride);
    if (from.row_stride == 1 && from.column_stride != 0)
        return transpose_words({reinterpret_cast<const std::byte*>(from.data), from.column_stride * word_bytes},
                               columns, rows * word_bytes, to, to_stride);
    for (std::int64_t row = 0; row < rows; ++row, from.data += from.row_stride, to += to_stride) {
        if (columns % lanes != 0)
            store(to + (columns & -lanes), vfloat(0.0F));
        if (from.column_stride == 0)
            for (std::int64_t column = 0; column < columns; column += lanes)
                store_up_to(to + column, vfloat(*from.data), columns - column);
        else
            for (std::int64_t column = 0; column < columns; ++column)
                to[column] = from.data[column * from.column_stride];
    }
}

/// One vector of words, from `count` rows and up to `left` columns. Nibbles fill the low halves of a word's bytes
/// first, so that a mask leaves four that follow each other.
template <class Stored, int Kr>
PRIMLET_INLINE raw<std::uint32_t> interleaved(const Stored* from, std::int64_t stride, std::int64_t count,
                                              std::int64_t left, std::uint8_t flip) {
    using vword = raw<std::uint32_t>;
    constexpr int bits = 32 / Kr;
    vword words{};
    PRIMLET_UNROLL
    for (int part = 0; part < Kr; ++part)
        if (part < count) {
            const auto elements =
                load_bytes_up_to<raw<Stored, lanes>>(from + part * stride, left * std::int64_t{sizeof(Stored)});
            const vword fields = bits_as<vword>(extend(elements)) ^ flip;
            words |= bits == 4 ? (fields & 15) << (part % 4 * 8 + part / 4 * 4) : fields << part * bits;
        }
    return words;
}

/// The same for 16 bytes of each of `Kr` rows, in a third of the instructions that AVX2 would take to widen them.
template <class Stored, int Kr>
PRIMLET_INLINE void zip_rows(const Stored* from, std::int64_t stride, Stored flip, std::uint32_t* to) {
    using line = raw<Stored, 16 / sizeof(Stored)>;
    line lines[Kr];
    for_each_of<Kr>([&](int part) { lines[part] = load_raw<line>(from + part * stride) ^ flip; });
    transpose_lines<Stored, 1, Kr>(lines);
    for_each_of<Kr>([&](int part) { store_raw(to + 4 * part, lines[part]); });
}

/// Makes `Words` rows of words, each from `count` rows, a panel at a time.
template <class Stored, int Kr, int Words>
PRIMLET_INLINE void interleave_band(const interleave_args& args, std::int64_t first, std::int64_t count) {
    const std::int64_t stride = args.from.stride;
    std::uint32_t* panel = args.to.data + static_cast<std::uint64_t>(first) / Kr * args.to.stride;
    std::int64_t column = 0;
    const auto for_each_word = [&](auto visit) {
        const Stored* from = reinterpret_cast<const Stored*>(args.from.data) + first * stride + column;
#pragma GCC unroll 1
        for (int word = 0; word < Words; ++word)
            visit(from + word * Kr * stride, panel + word * args.to.stride);
    };
    const auto put = [&](const Stored* from, std::uint32_t* to, std::int64_t at, std::int64_t left) {
        store_raw(to + at, interleaved<Stored, Kr>(from + at, stride, count, left, args.flip));
    };
    constexpr int panel_width = narrow_panel_vectors * lanes;
    for (; column + panel_width <= args.columns; column += panel_width, panel += args.panel_stride)
        for_each_word([&](const Stored* from, std::uint32_t* to) {
            // This is a plain loop, since GCC drops a lambda that only prefetches.
            PRIMLET_UNROLL
            for (int part = 0; part < Kr; ++part)
                if (args.lead != 0)
                    prefetch_to_l1(address_of(from + part * stride) + args.lead);
            if constexpr (panel_width == 16 && Kr <= 4)
                if (count == Kr)
                    return for_each_of<4 / Kr>([&](int part) {
                        zip_rows<Stored, Kr>(from + part * 4 * Kr, stride, args.flip, to + part * 4 * Kr);
                    });
            for_each_of<narrow_panel_vectors>([&](int vector) { put(from, to, vector * lanes, lanes); });
        });
    for (std::int64_t at = 0; column + at < args.columns; at += lanes)
        for_each_word([&](const Stored* from, std::uint32_t* to) { put(from, to, at, args.columns - column - at); });
}

template <class Stored, int Kr>
PRIMLET_INLINE void interleave_rows(const interleave_args args) {
    std::int64_t row = 0;
    constexpr int band = interleave_band_words;
    for (; row + band * Kr <= args.rows; row += band * Kr)
        interleave_band<Stored, Kr, band>(args, row, Kr);
    for (; row < args.rows; row += Kr)
        interleave_band<Stored, Kr, 1>(args, row, smaller(Kr, args.rows - row));
}

[[gnu::flatten]] inline void interleave(const interleave_args& args) {
    if (args.kr == 2)
        interleave_rows<std::uint16_t, 2>(args);
    else if (args.kr == 4)
        interleave_rows<std::uint8_t, 4>(args);
    else
        interleave_rows<std::uint8_t, 8>(args);
}

inline void sum_columns(const std::uint32_t* words, std::int64_t rows, std::int64_t width, std::int32_t* sums) {
    for (std::int64_t column = 0; column < width; column += lanes) {
        auto total = load_raw<raw<std::uint32_t>>(sums + column);
        for (std::int64_t row = 0; row < rows; ++row) {
            const auto halves = load_raw<raw<std::uint16_t>>(words + row * width + column);
            const vshort pairs = (bits_as<vshort>(halves << 8) >> 8) + (bits_as<vshort>(halves) >> 8);
            total += bits_as<raw<std::uint32_t>>(dot_halves(bits_as<vint>(pairs), 1));
        }
        store_raw(sums + column, total);
    }
}

} // namespace primlet::cpu::gemm::PRIMLET_TIER
