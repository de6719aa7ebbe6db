// One pass that gives a matrix's scaled FP8 copy, its transpose and its largest magnitude. See docs/cast_transpose.md.
#pragma once

#include <primlet/primitive.hpp>

namespace primlet {

struct cast_transpose_op : detail::sized_by_src {
    struct desc {
        tensor_desc src{};        ///< [R, C] of f32, bf16 or f16.
        tensor_desc dst{f8_e4m3}; ///< One of the four FP8 types, for both copies.
        bool saturate = true;     ///< Otherwise too large a value becomes NaN, or infinity in f8_e5m2.
        bool adapt_tiles = true;  ///< A small matrix takes smaller tiles, to fill the engine. No result depends on it.
    };

    /// All but src are optional. The three scalars are f32, of rank 0.
    struct args {
        const_view src{};
        const_view scale{};            ///< src is multiplied by it. 1 if absent.
        mutable_view dst{};            ///< [R, C]
        mutable_view dst_transposed{}; ///< [C, R]
        mutable_view amax{};           ///< Becomes the larger of itself and max |src|, before scaling.
        mutable_view scale_inverse{};  ///< Receives 1 / scale, which dequantises the copies.
        mutable_view scratch{};        ///< Used instead of the stream's.
    };

    static detail::op_builder describe(const desc& d) {
        detail::op_builder op{PRIMLET_OP_CAST_TRANSPOSE};
        op.tensor(PRIMLET_ARG_SRC, d.src).tensor(PRIMLET_ARG_DST, d.dst);
        op.option(PRIMLET_OPTION_SATURATE, d.saturate ? 1 : 0)
            .option(PRIMLET_OPTION_ADAPT_TILES, d.adapt_tiles ? 1 : 0);
        return op;
    }

    static void bind(const args& a, unsigned /*post_op_operand_bits*/, detail::arg_list& list) {
        list.tensor(PRIMLET_ARG_SRC, a.src).tensor(PRIMLET_ARG_SCALE, a.scale).tensor(PRIMLET_ARG_DST, a.dst);
        list.tensor(PRIMLET_ARG_DST_TRANSPOSED, a.dst_transposed).tensor(PRIMLET_ARG_AMAX, a.amax);
        list.tensor(PRIMLET_ARG_SCALE_INVERSE, a.scale_inverse);
    }
};

using cast_transpose = basic_primitive<cast_transpose_op>;

} // namespace primlet
