// The tensors of one product.
#pragma once

#include "core/ops/post_ops.hpp"
#include "cpu/convert/tile_mover.hpp"

#include <span>

namespace primlet::cpu {

/// Places along one axis: `count` of them from `first`, `step` apart.
struct stepped_range {
    std::int64_t first;
    std::int64_t count;
    std::int64_t step = 1;
};

/// The scales or the zero points of a matrix.
struct value_grid {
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

struct epilogue_step {
    primlet_post_op op;
    tile operand;
};

/// That of a sum is dst.
inline bool reads_operand(const primlet_post_op& op) {
    return core::takes_operand(op.function) || op.function == PRIMLET_SUM;
}

/// dst = steps(src * weights).
struct gemm_operands {
    tile src;
    tile weights; ///< Unused if `packed` is set.
    const std::byte* packed;
    tile dst;
    std::span<const epilogue_step> steps;
    value_grid src_scales;
    value_grid src_zero_points;
    value_grid weights_scales;
    value_grid weights_zero_points;
    bool starts_with_bias;    ///< The first step adds one row to every row.
    bool keeps_integers;      ///< dst is s32, and takes exact sums. Any step adds integers.
    bool same_rows_as_before; ///< The workspace was last used for these rows of src, so it may still hold their copy.
};

} // namespace primlet::cpu
