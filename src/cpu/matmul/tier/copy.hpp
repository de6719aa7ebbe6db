// Copies between strided matrices and dense rows: the packer of both operands.
#pragma once

#include "cpu/matmul/kernels.hpp"
#include "cpu/simd/vector.hpp"

namespace primlet::cpu::PRIMLET_TIER {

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

/// Transposes up to lanes x lanes elements. It reads `height` from each of `width` lines, and writes `height` lines
/// through store_line(address, vector).
template <class StoreLine>
PRIMLET_INLINE void transpose_square(const float* from, std::int64_t from_stride, std::int64_t width,
                                     std::int64_t height, float* to, std::int64_t to_stride, StoreLine store_line) {
    vfloat square[lanes];
    PRIMLET_UNROLL
    for (int line = 0; line < lanes; ++line)
        square[line] = line < width ? load_up_to(from + line * from_stride, height) : vfloat(0.0F);
    transpose(square);
    PRIMLET_UNROLL
    for (int line = 0; line < lanes; ++line)
        if (line < height)
            store_line(to + line * to_stride, square[line]);
}

inline void copy_dense_columns(strided_matrix<const float> from, std::int64_t rows, std::int64_t columns, float* to,
                               std::int64_t to_stride) {
    const auto store_line = [](float* address, vfloat line) { store(address, line); };
    for (std::int64_t column = 0; column < columns; column += lanes) {
        const float* const source = from.from(0, column).data;
        std::int64_t row = 0;
        if (column + lanes <= columns) // Apart, so that the compiler drops the tests for an edge.
            for (; row + lanes <= rows; row += lanes)
                transpose_square(source + row, from.column_stride, lanes, lanes, to + row * to_stride + column,
                                 to_stride, store_line);
        for (; row < rows; row += lanes)
            transpose_square(source + row, from.column_stride, columns - column, rows - row,
                             to + row * to_stride + column, to_stride, store_line);
    }
}

/// See copy_kernel.
inline void copy_matrix(strided_matrix<const float> from, std::int64_t rows, std::int64_t columns, float* to,
                        std::int64_t to_stride) {
    if (from.column_stride == 1 || columns == 1)
        return copy_dense_rows(from, rows, columns, to, to_stride);
    if (from.row_stride == 1 && from.column_stride != 0)
        return copy_dense_columns(from, rows, columns, to, to_stride);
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

/// The other way, for a destination whose rows are not dense. It writes nothing but the matrix.
inline void scatter_matrix(const float* from, std::int64_t from_stride, std::int64_t rows, std::int64_t columns,
                           strided_matrix<float> to) {
    if (to.row_stride == 1) {
        for (std::int64_t row = 0; row < rows; row += lanes)
            for (std::int64_t column = 0; column < columns; column += lanes)
                transpose_square(from + row * from_stride + column, from_stride, rows - row, columns - column,
                                 to.from(row, column).data, to.column_stride,
                                 [=](float* address, vfloat line) { store_up_to(address, line, rows - row); });
        return;
    }
    for (std::int64_t column = 0; column < columns; ++column)
        for (std::int64_t row = 0; row < rows; ++row)
            *to.from(row, column).data = from[row * from_stride + column];
}

} // namespace primlet::cpu::PRIMLET_TIER
