// One post-op over a tile of sums, with an operand of any type and layout.
#pragma once

#include "core/ops/post_ops.hpp"
#include "cpu/gemm/method.hpp"

namespace primlet::cpu::gemm {

/// The operand of a sum is dst.
inline bool reads_operand(const primlet_post_op& op) {
    return core::takes_operand(op.function) || op.function == PRIMLET_SUM;
}

/// out = op(sums, operand). The sums are padded to whole vectors, and are at most max_tile_floats. `out` has dense rows
/// of f32, and may be the sums.
inline void apply_post_op(const method& how, const primlet_post_op& op, dense_rows<float> sums, tile operand,
                          tile_size size, const tile& out) {
    alignas(64) std::array<float, max_tile_floats> gathered;
    if (reads_operand(op) && (operand.type != PRIMLET_F32 || (operand.column_stride != 1 && size.columns > 1))) {
        const bool is_one_row = operand.row_stride == 0;
        const tile copy = tile::of(gathered.data(), is_one_row ? 0 : sums.stride);
        how.mover.move(operand, copy, {is_one_row ? 1 : size.rows, size.columns});
        operand = copy;
    }
    how.helpers.apply_post_op({op,
                               {sums.data, sums.stride},
                               {reinterpret_cast<const float*>(operand.data), operand.row_stride},
                               {reinterpret_cast<float*>(out.data), out.row_stride},
                               size.rows,
                               size.columns});
}

} // namespace primlet::cpu::gemm
