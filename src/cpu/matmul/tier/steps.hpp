// Post-ops. Each is one pass over a tile that is still in L1.
#pragma once

#include "core/functions.hpp"
#include "cpu/eltwise/activations.hpp"
#include "cpu/matmul/helpers.hpp"

namespace primlet::cpu::PRIMLET_TIER {

template <class Combine>
PRIMLET_INLINE void combine_tile(const step_args& args, dense_rows<const float> operand, Combine combine) {
    const std::int64_t rows = args.rows;
    const std::int64_t whole = args.columns & -lanes;
    const int rest = static_cast<int>(args.columns - whole);
    dense_rows<const float> tile = args.tile;
    dense_rows<float> out = args.out;
    for (std::int64_t row = 0; row < rows; ++row) {
        for (std::int64_t column = 0; column < whole; column += lanes)
            store(out.data + column, combine(load(tile.data + column), load(operand.data + column)));
        if (rest != 0)
            store_first(out.data + whole, combine(load(tile.data + whole), load_first(operand.data + whole, rest)),
                        rest);
        tile.data += tile.stride;
        operand.data += operand.stride;
        out.data += out.stride;
    }
}

[[gnu::flatten]] inline void apply_step(const step_args& args) {
    switch (args.op.function) {
    case PRIMLET_ADD: return combine_tile(args, args.operand, [](vfloat x, vfloat y) { return x + y; });
    case PRIMLET_MUL: return combine_tile(args, args.operand, [](vfloat x, vfloat y) { return x * y; });
    case core::divide_function: return combine_tile(args, args.operand, [](vfloat x, vfloat y) { return x / y; });
    case PRIMLET_SUM:
        return combine_tile(args, args.operand,
                            [scale = vfloat(args.op.alpha)](vfloat x, vfloat y) { return mul_add(y, scale, x); });
    default:
        with_activation(args.op, [&](auto activation) {
            combine_tile(args, {args.tile.data, 0}, [=](vfloat x, vfloat /*unused*/) { return activation(x); });
        });
    }
}

} // namespace primlet::cpu::PRIMLET_TIER
