// The k largest or smallest elements along an axis, with their indices. See docs/top_k.md.
#pragma once

#include <primlet/primitive.hpp>

namespace primlet {

struct top_k_op : detail::sized_by_src {
    struct desc {
        tensor_desc src{};     ///< f32, bf16 or f16.
        tensor_desc dst{};     ///< Optional; like src, but with k along the axis.
        tensor_desc indices{}; ///< Optional; dst's shape in s64, or in s32 if you say so.
        std::int64_t k = 1;
        int axis = -1; ///< From the end if negative.
        bool largest = true;
    };

    struct args {
        const_view src{};
        mutable_view dst{};
        mutable_view indices{};
        mutable_view scratch{}; ///< Optional; used instead of the stream's.
    };

    static detail::op_builder describe(const desc& d) {
        detail::op_builder op{PRIMLET_OP_TOP_K};
        op.tensor(PRIMLET_ARG_SRC, d.src).tensor(PRIMLET_ARG_DST, d.dst).tensor(PRIMLET_ARG_INDICES, d.indices);
        op.option(PRIMLET_OPTION_K, d.k).option(PRIMLET_OPTION_AXIS, d.axis);
        op.option(PRIMLET_OPTION_LARGEST, d.largest ? 1 : 0);
        return op;
    }

    static void bind(const args& a, unsigned /*post_op_operand_bits*/, detail::arg_list& list) {
        list.tensor(PRIMLET_ARG_SRC, a.src).tensor(PRIMLET_ARG_DST, a.dst).tensor(PRIMLET_ARG_INDICES, a.indices);
    }
};

using top_k = basic_primitive<top_k_op>;

} // namespace primlet
