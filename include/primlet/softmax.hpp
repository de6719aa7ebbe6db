// softmax and log-softmax along one axis, and their gradients. See docs/softmax.md.
#pragma once

#include <primlet/primitive.hpp>

namespace primlet {

enum class softmax_algorithm : primlet_softmax {
    plain = PRIMLET_SOFTMAX_PLAIN,
    log = PRIMLET_SOFTMAX_LOG,
    inf_as_zero = PRIMLET_SOFTMAX_INF_AS_ZERO, ///< Plain, but a row of all -inf gives zeros rather than NaN.
};

/// The tensors are all f64, or any mix of f32, bf16 and f16.
struct softmax_op : detail::sized_by_src {
    struct desc {
        tensor_desc src{};
        tensor_desc dst{}; ///< Optional; like src.
        softmax_algorithm algorithm = softmax_algorithm::plain;
        int axis = -1; ///< From the end if negative.
    };

    struct args {
        const_view src{};
        mutable_view dst{};     ///< It may be exactly src.
        mutable_view scratch{}; ///< Optional; used instead of the stream's.
    };

    static detail::op_builder describe(const desc& d) {
        detail::op_builder op{PRIMLET_OP_SOFTMAX};
        op.tensor(PRIMLET_ARG_SRC, d.src).tensor(PRIMLET_ARG_DST, d.dst).option(PRIMLET_OPTION_AXIS, d.axis);
        op.option(PRIMLET_OPTION_ALGORITHM, static_cast<primlet_softmax>(d.algorithm));
        return op;
    }

    static void bind(const args& a, unsigned /*post_op_operand_bits*/, detail::arg_list& list) {
        list.tensor(PRIMLET_ARG_SRC, a.src).tensor(PRIMLET_ARG_DST, a.dst);
    }
};

struct softmax_backward_op {
    struct desc {
        tensor_desc dst{};      ///< The output of the forward pass.
        tensor_desc diff_dst{}; ///< The gradient with respect to it.
        tensor_desc diff_src{}; ///< Optional; like diff_dst.
        softmax_algorithm algorithm = softmax_algorithm::plain;
        int axis = -1;
    };

    struct shapes {
        tensor_desc dst{};
        tensor_desc diff_dst{};
    };

    struct args {
        const_view dst{};
        const_view diff_dst{};
        mutable_view diff_src{}; ///< It may be exactly either input.
        mutable_view scratch{};
    };

    static detail::op_builder describe(const desc& d) {
        detail::op_builder op{PRIMLET_OP_SOFTMAX_BACKWARD};
        op.tensor(PRIMLET_ARG_DST, d.dst).tensor(PRIMLET_ARG_DIFF_DST, d.diff_dst);
        op.tensor(PRIMLET_ARG_DIFF_SRC, d.diff_src).option(PRIMLET_OPTION_AXIS, d.axis);
        op.option(PRIMLET_OPTION_ALGORITHM, static_cast<primlet_softmax>(d.algorithm));
        return op;
    }

    static detail::op_builder describe_inputs(const shapes& s) {
        return detail::op_builder{}.tensor(PRIMLET_ARG_DST, s.dst).tensor(PRIMLET_ARG_DIFF_DST, s.diff_dst);
    }

    static void bind(const args& a, unsigned /*post_op_operand_bits*/, detail::arg_list& list) {
        list.tensor(PRIMLET_ARG_DST, a.dst).tensor(PRIMLET_ARG_DIFF_DST, a.diff_dst);
        list.tensor(PRIMLET_ARG_DIFF_SRC, a.diff_src);
    }
};

using softmax = basic_primitive<softmax_op>;
using softmax_backward = basic_primitive<softmax_backward_op>;

} // namespace primlet
