// Rounds float weights to integers, and finds their scales and zero points. See docs/quantize.md.
#pragma once

#include <primlet/primitive.hpp>

namespace primlet {

/// How the scales and zero points are chosen.
enum class quantize_recipe : primlet_recipe {
    range = PRIMLET_RECIPE_RANGE,             ///< The codes cover each group's range.
    least_error = PRIMLET_RECIPE_LEAST_ERROR, ///< A search for the least squared error. A scale may be negative.
};

struct quantize_op : detail::sized_by_src {
    struct desc {
        tensor_desc src{};   ///< [batch..., K, N] of f32, bf16 or f16.
        tensor_desc dst{s8}; ///< s8, u8, s4 or u4.

        /// As a matmul takes it. Without zero points the range is symmetric, and dst must be signed.
        quantization dst_quantization{};
        quantize_recipe recipe = quantize_recipe::range;
    };

    struct args {
        const_view src{};
        mutable_view dst{};
        mutable_view scales{};
        mutable_view zero_points{};
        mutable_view scratch{}; ///< Optional; used instead of the stream's.
    };

    static detail::op_builder describe(const desc& d) {
        detail::op_builder op{PRIMLET_OP_QUANTIZE};
        op.tensor(PRIMLET_ARG_SRC, d.src).tensor(PRIMLET_ARG_DST, d.dst).quantized(PRIMLET_ARG_DST, d.dst_quantization);
        op.option(PRIMLET_OPTION_ALGORITHM, static_cast<primlet_recipe>(d.recipe));
        return op;
    }

    static void bind(const args& a, unsigned /*post_op_operand_bits*/, detail::arg_list& list) {
        constexpr primlet_slot dst = PRIMLET_ARG_DST;
        list.tensor(PRIMLET_ARG_SRC, a.src).tensor(dst, a.dst);
        list.tensor(PRIMLET_ARG_SCALES + dst, a.scales).tensor(PRIMLET_ARG_ZERO_POINTS + dst, a.zero_points);
    }
};

using quantize = basic_primitive<quantize_op>;

} // namespace primlet
