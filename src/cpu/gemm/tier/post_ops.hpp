// Post-ops. Each is one pass over a tile that is still in L1.
#pragma once

#include "cpu/eltwise/functions.hpp"
#include "cpu/gemm/helpers.hpp"

namespace primlet::cpu::gemm::PRIMLET_TIER {

template <class Combine>
PRIMLET_INLINE void combine_tile(const post_op_args& args, dense_rows<const float> operand, Combine combine) {
    const std::int64_t rows = args.rows;
    const std::int64_t columns = args.columns;
    dense_rows<const float> tile = args.tile;
    dense_rows<float> out = args.out;
    for (std::int64_t row = 0; row < rows; ++row) {
        std::int64_t column = 0;
        for (; column + 2 * lanes <= columns; column += 2 * lanes) { // The steps of two vectors overlap.
            const vfloat left = combine(load(tile.data + column), load(operand.data + column));
            const vfloat right = combine(load(tile.data + column + lanes), load(operand.data + column + lanes));
            store(out.data + column, left);
            store(out.data + column + lanes, right);
        }
        for (; column < columns; column += lanes)
            store_up_to(out.data + column,
                        combine(load(tile.data + column), load_up_to(operand.data + column, columns - column)),
                        columns - column);
        tile.data += tile.stride;
        operand.data += operand.stride;
        out.data += out.stride;
    }
}

[[gnu::flatten]] inline void apply_post_op(const post_op_args& args) {
    if (args.op.function == PRIMLET_SUM) // Its operand is dst.
        return combine_tile(args, args.operand,
                            [alpha = vfloat(args.op.alpha)](vfloat x, vfloat y) { return mul_add(y, alpha, x); });
    with_function(
        args.op,
        [&](auto of_one) {
            combine_tile(args, {args.tile.data, 0}, [=](vfloat x, vfloat /*unused*/) { return of_one(x); });
        },
        [&](auto of_two) { combine_tile(args, args.operand, of_two); });
}

} // namespace primlet::cpu::gemm::PRIMLET_TIER
