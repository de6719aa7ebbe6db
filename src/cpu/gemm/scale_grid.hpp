// The scales, zero points or offsets of a matrix, with one value for each group of its rows and columns.
#pragma once

#include "core/ops/matmul_problem.hpp"
#include "cpu/convert/tile_mover.hpp"

namespace primlet::cpu::gemm {

/// `count` indices along one axis, from `first` on and `step` apart.
struct stepped_range {
    std::int64_t first;
    std::int64_t count;
    std::int64_t step = 1;
};

struct scale_grid {
    /// Whether the matrix has such values.
    explicit operator bool() const { return values.data != nullptr; }

    /// Writes the value for each of these elements to `to`. A step divides its axis's group.
    void gather(const tile_mover& mover, stepped_range rows, stepped_range columns, const tile& to) const;

    /// to = to (operation) its values, if there are any, for groups of any size. `to` holds floats from this row and
    /// column on, in rows that are padded to whole vectors.
    void apply(const tile_mover& mover, arithmetic operation, core::range rows, core::range columns,
               const tile& to) const;

    tile values;
    std::int64_t group_rows;
    std::int64_t group_columns;
};

/// The grids of one matrix of a batch.
struct quantization_grids {
    quantization_grids(const core::quantized_stack& stack, const core::dims& batch, std::int64_t matrix) {
        if (stack.scales.data != nullptr)
            scales = {tile::of(stack.scales, batch, matrix), stack.group_rows, stack.group_columns};
        if (stack.zero_points.data != nullptr)
            zero_points = {tile::of(stack.zero_points, batch, matrix), stack.group_rows, stack.group_columns};
        if (stack.offsets.data != nullptr)
            offsets = {tile::of(stack.offsets, batch, matrix), stack.group_rows, stack.group_columns};
    }

    scale_grid scales{};
    scale_grid zero_points{};
    scale_grid offsets{};
};

inline tile integer_row(std::int32_t* values) { return {reinterpret_cast<std::byte*>(values), {PRIMLET_S32}, 1, 1}; }

} // namespace primlet::cpu::gemm
