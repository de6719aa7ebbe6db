// Moves a matrix from any type and layout to any other. Kernels take dense rows of one type, and reach everything else
// through this, a cache-sized tile at a time. So each kernel is written once, and no temporary grows with the input.
#pragma once

#include "core/arithmetic.hpp"
#include "core/matrix_stack.hpp"
#include "cpu/convert/float_rows.hpp"
#include "cpu/convert/kernels.hpp"
#include "cpu/runtime/aliasing.hpp"

#include <algorithm>

namespace primlet::cpu {

template <class Real>
constexpr core::data_type real_type{sizeof(Real) == 4 ? PRIMLET_F32 : PRIMLET_F64};

struct tile {
    std::byte* data; ///< This is not const, so that one type serves sources too.
    core::data_type type;
    std::int64_t row_stride;
    std::int64_t column_stride;
    bool odd = false; ///< The first element is the high nibble of a byte.

    template <class Real>
    static tile of(Real* values, std::int64_t row_stride) {
        return {reinterpret_cast<std::byte*>(values), real_type<Real>, row_stride, 1};
    }

    /// A tile in which every element is this value.
    static tile repeating(const float& value) {
        return {reinterpret_cast<std::byte*>(const_cast<float*>(&value)), real_type<float>, 0, 0};
    }

    /// The part of a tensor that starts at this offset.
    static tile of(const core::tensor& tensor, std::int64_t offset, std::int64_t row_stride,
                   std::int64_t column_stride) {
        return tile{tensor.data, tensor.type, row_stride, column_stride}.moved(offset);
    }

    /// One matrix of a stack.
    static tile of(const core::matrix_stack& stack, const core::dims& batch, std::int64_t index) {
        return tile{stack.data, stack.type, stack.row_stride, stack.column_stride}.moved(stack.offset(batch, index));
    }

    /// The part that starts this many elements on. In a block type, those are whole blocks.
    [[nodiscard]] tile moved(std::int64_t offset) const {
        if (type.has_blocks()) [[unlikely]]
            return {data + offset / type.block_elements() * type.block_bytes(), type, row_stride, column_stride};
        if (type.bits() != 4) [[likely]]
            return {data + offset * type.bytes(), type, row_stride, column_stride};
        offset += odd ? 1 : 0;
        return {data + (offset >> 1), type, row_stride, column_stride, (offset & 1) != 0};
    }
    [[nodiscard]] tile from(std::int64_t row, std::int64_t column) const {
        return moved(row * row_stride + column * column_stride);
    }
    [[nodiscard]] tile transposed() const { return {data, type, column_stride, row_stride, odd}; }

    [[nodiscard]] bool is_dense_f32() const { return type == PRIMLET_F32 && column_stride == 1; }

    /// The column stride must be 1 or 0.
    [[nodiscard]] float_rows as_float_rows() const {
        return {data, row_stride * type.bytes(), type.id, column_stride == 0};
    }
};

struct tile_size {
    std::int64_t rows;
    std::int64_t columns;

    [[nodiscard]] tile_size transposed() const { return {columns, rows}; }

    /// What is left of `whole` at [row, column], up to this size.
    [[nodiscard]] tile_size within(tile_size whole, std::int64_t row, std::int64_t column) const {
        return {std::min(rows, whole.rows - row), std::min(columns, whole.columns - column)};
    }
};

/// Calls visit(row, column, size) for each piece of a matrix, row by row.
template <class Visit>
void for_each_piece(tile_size whole, tile_size piece, Visit visit) {
    for (std::int64_t row = 0; row < whole.rows; row += piece.rows)
        for (std::int64_t column = 0; column < whole.columns; column += piece.columns)
            visit(row, column, piece.within(whole, row, column));
}

/// The tiles in which a matrix of elements this wide is best transposed, and the buffer that holds one.
struct transposing_tiles {
    transposing_tiles(tile_size whole, int element_bytes);

    /// A small matrix takes smaller tiles, so that each of these tasks gets a few.
    void shrink_for(tile_size whole, std::int64_t tasks);

    static constexpr std::int64_t most_bytes = 192 << 10;

    tile_size size;
    std::int64_t buffer_stride;
};

class tile_mover {
public:
    explicit tile_mover(const isa& set, bool saturate_fp8 = true)
        : kernels_(convert::best_conversions(set)), saturate_(saturate_fp8) {}

    /// Rounds once, to nearest even. Integers saturate.
    void move(tile from, tile to, tile_size size) const;

    /// Moves to dense columns that are not in cache. On most processors, stores that straddle two lines wait for their
    /// misses one at a time, so this prefetches the lines of each piece first.
    void transpose_with_prefetch(tile from, tile to, tile_size size) const;

    /// Writes a buffer of dense rows to a large tensor of the same type, a whole cache line at a time. If the stores
    /// are `non_temporal`, finish_streaming() must follow.
    void write_out(tile from, tile to, tile_size size, bool non_temporal) const;
    void finish_streaming() const { kernels_.finish_streaming(); }

    [[nodiscard]] int vector_bytes() const { return kernels_.vector_bytes; }

    /// See convert::real_conversions::combine.
    void combine(tile values, arithmetic operation, tile operand, tile_size size) const;

private:
    [[nodiscard]] const convert::real_conversions& conversions_of(core::data_type real) const {
        return kernels_.reals[real == PRIMLET_F64 ? 1 : 0];
    }

    void move_nibbles(tile from, tile to, tile_size size) const;
    void move_through(core::data_type middle, tile from, tile to, tile_size size) const;

    const convert::kernel_table& kernels_;
    bool saturate_;
};

} // namespace primlet::cpu
