// Copies a tensor to another layout or type, and quantises or dequantises it. See docs/reorder.md.
#pragma once

#include <primlet/primitive.hpp>

namespace primlet {

struct reorder_op : detail::sized_by_src {
    struct desc {
        tensor_desc src{};
        tensor_desc dst{}; ///< Optional; like src. The layouts of both come with their views.
        quantization src_quantization{};
        quantization dst_quantization{};
        bool saturate = true; ///< For an FP8 dst. Integers always saturate.
    };

    struct args {
        const_view src{};
        mutable_view dst{};
        quantization_args src_quantization{};
        quantization_args dst_quantization{};
        mutable_view scratch{}; ///< Optional; used instead of the stream's.
    };

    static detail::op_builder describe(const desc& d) {
        detail::op_builder op{PRIMLET_OP_REORDER};
        op.tensor(PRIMLET_ARG_SRC, d.src).quantized(PRIMLET_ARG_SRC, d.src_quantization);
        op.tensor(PRIMLET_ARG_DST, d.dst).quantized(PRIMLET_ARG_DST, d.dst_quantization);
        op.option(PRIMLET_OPTION_SATURATE, d.saturate ? 1 : 0);
        return op;
    }

    static void bind(const args& a, unsigned /*post_op_operand_bits*/, detail::arg_list& list) {
        list.tensor(PRIMLET_ARG_SRC, a.src).quantized(PRIMLET_ARG_SRC, a.src_quantization);
        list.tensor(PRIMLET_ARG_DST, a.dst).quantized(PRIMLET_ARG_DST, a.dst_quantization);
    }
};

using reorder = basic_primitive<reorder_op>;

} // namespace primlet
