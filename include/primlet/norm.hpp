// layer_norm and rms_norm over the last axis. See docs/norm.md.
#pragma once

#include <primlet/primitive.hpp>

namespace primlet {

/// dst = normalise(src + residual) * scale + shift. Each tensor is f32, bf16 or f16.
template <primlet_op Op>
struct norm_op : detail::sized_by_src {
    struct desc {
        tensor_desc src{};      ///< [..., N]
        tensor_desc residual{}; ///< Optional; broadcasts to src.
        tensor_desc scale{};    ///< Optional; [N].
        tensor_desc shift{};    ///< Optional; [N].
        tensor_desc dst{};      ///< Optional; like src.
        tensor_desc sum{};      ///< Optional; of the residual's type.
        double epsilon = 1e-5;  ///< Added to the variance.
    };

    struct args {
        const_view src{};
        const_view residual{};
        const_view scale{};
        const_view shift{};
        mutable_view dst{};     ///< It may be exactly src or the residual.
        mutable_view sum{};     ///< Optional; receives src + residual, and may be exactly either.
        mutable_view scratch{}; ///< Optional; used instead of the stream's.
    };

    static detail::op_builder describe(const desc& d) {
        detail::op_builder op{Op};
        op.tensor(PRIMLET_ARG_SRC, d.src).tensor(PRIMLET_ARG_RESIDUAL, d.residual);
        op.tensor(PRIMLET_ARG_SCALE, d.scale).tensor(PRIMLET_ARG_SHIFT, d.shift);
        op.tensor(PRIMLET_ARG_DST, d.dst).tensor(PRIMLET_ARG_SUM, d.sum).real(PRIMLET_OPTION_EPSILON, d.epsilon);
        return op;
    }

    static void bind(const args& a, unsigned /*post_op_operand_bits*/, detail::arg_list& list) {
        list.tensor(PRIMLET_ARG_SRC, a.src).tensor(PRIMLET_ARG_RESIDUAL, a.residual);
        list.tensor(PRIMLET_ARG_SCALE, a.scale).tensor(PRIMLET_ARG_SHIFT, a.shift);
        list.tensor(PRIMLET_ARG_DST, a.dst).tensor(PRIMLET_ARG_SUM, a.sum);
    }
};

using layer_norm = basic_primitive<norm_op<PRIMLET_OP_LAYER_NORM>>;
using rms_norm = basic_primitive<norm_op<PRIMLET_OP_RMS_NORM>>;

} // namespace primlet
