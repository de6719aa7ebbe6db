// Post-ops. Each is one pass over a tile that is still in L1, and the last pass writes dst.
#pragma once

#include "cpu/eltwise/activations.hpp"
#include "cpu/matmul/tier/copy.hpp"

namespace primlet::cpu::PRIMLET_TIER {

/// Dense rows that hold exactly the tile's columns.
template <class T>
struct tile_rows {
    T* data;
    std::int64_t stride;
};

/// out = combine(tile, operand), where `out` may be the tile or the operand.
template <class Combine>
PRIMLET_INLINE void combine_rows(const finish_args& args, tile_rows<const float> operand, tile_rows<float> out,
                                 Combine combine) {
    const std::int64_t rows = args.rows;
    const std::int64_t whole = args.columns & -lanes;
    const int rest = static_cast<int>(args.columns - whole);
    const std::int64_t tile_stride = args.tile_stride;
    const float* tile = args.tile;
    for (std::int64_t row = 0; row < rows; ++row) {
        for (std::int64_t column = 0; column < whole; column += lanes)
            store(out.data + column, combine(load(tile + column), load(operand.data + column)));
        if (rest != 0)
            store_first(out.data + whole, combine(load(tile + whole), load_first(operand.data + whole, rest)), rest);
        tile += tile_stride;
        operand.data += operand.stride;
        out.data += out.stride;
    }
}

template <class Function>
PRIMLET_INLINE void map_rows(const finish_args& args, tile_rows<float> out, Function function) {
    combine_rows(args, {args.tile, 0}, out, [=](vfloat x, vfloat /*unused*/) { return function(x); });
}

PRIMLET_INLINE void apply_step(const finish_args& args, const epilogue_step& step, tile_rows<float> out) {
    const primlet_function function = step.op.function;
    if (function != PRIMLET_ADD && function != PRIMLET_MUL && function != PRIMLET_SUM)
        return with_activation(step.op, [&](auto activation) { map_rows(args, out, activation); });

    const strided_matrix<const float> source = step.operand.from(args.first_row, args.first_column);
    tile_rows<const float> operand{source.data, source.row_stride};
    alignas(cache_line) float gathered[max_tile_floats];
    if (source.column_stride != 1 && args.columns > 1) {
        copy_matrix(source, args.rows, args.columns, gathered, args.tile_stride);
        operand = {gathered, args.tile_stride};
    }
    if (function == PRIMLET_ADD)
        combine_rows(args, operand, out, [](vfloat x, vfloat y) { return x + y; });
    else if (function == PRIMLET_MUL)
        combine_rows(args, operand, out, [](vfloat x, vfloat y) { return x * y; });
    else
        combine_rows(args, operand, out,
                     [scale = vfloat(step.op.alpha)](vfloat x, vfloat y) { return mul_add(y, scale, x); });
}

[[gnu::flatten]] inline void finish_tile(const finish_args& args) {
    const strided_matrix<float> dst = args.dst.from(args.first_row, args.first_column);
    const bool dense_rows = dst.column_stride == 1 || args.columns == 1;
    const tile_rows<float> in_place{args.tile, args.tile_stride};
    const tile_rows<float> last{dst.data, dst.row_stride};

    for (int index = 0; index < args.step_count; ++index)
        apply_step(args, args.steps[index], dense_rows && index + 1 == args.step_count ? last : in_place);
    if (!dense_rows)
        scatter_matrix(args.tile, args.tile_stride, args.rows, args.columns, dst);
    else if (args.step_count == 0)
        map_rows(args, last, [](vfloat x) { return x; });
}

} // namespace primlet::cpu::PRIMLET_TIER
