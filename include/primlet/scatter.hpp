// Writes rows to the slots that indices name, as into a KV cache. See docs/scatter.md.
#pragma once

#include <primlet/primitive.hpp>

namespace primlet {

struct scatter_op {
    struct desc {
        tensor_desc src{};     ///< [indices..., row...]
        tensor_desc indices{}; ///< s32 or s64, of any shape: a slot for each row, or -1 to skip it.
        tensor_desc dst{};     ///< [slots..., row...]. Slots are counted through its leading axes, the last fastest.

        /// Optional, for an 8-bit dst: stored = src / scale. They broadcast to dst's shape with 1 for its last axis.
        tensor_desc dst_scales{};
        bool finds_scales = false; ///< The call writes a scale for each vector along the last axis, from its range.
    };

    struct shapes {
        tensor_desc src{};
        tensor_desc indices{};
    };

    struct args {
        const_view src{};
        const_view indices{};
        mutable_view dst{};          ///< Other slots stay as they are.
        const_view dst_scales{};     ///< The scales, if they are given.
        mutable_view found_scales{}; ///< In their place, if the call finds them.
        mutable_view scratch{};      ///< Optional; used instead of the stream's.
    };

    static detail::op_builder describe(const desc& d) {
        detail::op_builder op{PRIMLET_OP_SCATTER};
        op.tensor(PRIMLET_ARG_SRC, d.src).tensor(PRIMLET_ARG_INDICES, d.indices).tensor(PRIMLET_ARG_DST, d.dst);
        op.tensor(PRIMLET_ARG_SCALES + PRIMLET_ARG_DST, d.dst_scales);
        return op.option(PRIMLET_OPTION_QUANTIZE_SRC, d.finds_scales ? PRIMLET_PER_ROW : 0);
    }

    static detail::op_builder describe_inputs(const shapes& s) {
        return detail::op_builder{}.tensor(PRIMLET_ARG_SRC, s.src).tensor(PRIMLET_ARG_INDICES, s.indices);
    }

    static void bind(const args& a, unsigned /*post_op_operand_bits*/, detail::arg_list& list) {
        list.tensor(PRIMLET_ARG_SRC, a.src).tensor(PRIMLET_ARG_INDICES, a.indices).tensor(PRIMLET_ARG_DST, a.dst);
        list.tensor(PRIMLET_ARG_SCALES + PRIMLET_ARG_DST, a.dst_scales);
        list.tensor(PRIMLET_ARG_SCALES + PRIMLET_ARG_DST, a.found_scales);
    }
};

using scatter = basic_primitive<scatter_op>;

} // namespace primlet
