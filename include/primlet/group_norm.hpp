// Normalises each group of channels of each image. See docs/group_norm.md.
#pragma once

#include <primlet/primitive.hpp>

namespace primlet {

/// dst = post_ops(normalise(src) * scale + shift). Each tensor is f32, bf16 or f16.
struct group_norm_op : detail::sized_by_src {
    struct desc {
        tensor_desc src{};   ///< [N, C, spatial...], with up to three spatial axes.
        tensor_desc scale{}; ///< Optional; [C].
        tensor_desc shift{}; ///< Optional; [C].
        tensor_desc dst{};   ///< Optional; like src.
        std::int64_t groups = 1;
        double epsilon = 1e-5;           ///< Added to the variance.
        std::vector<post_op> post_ops{}; ///< Those without an operand, such as swish().
    };

    struct args {
        const_view src{};
        const_view scale{};
        const_view shift{};
        mutable_view dst{};     ///< It may be exactly src.
        mutable_view scratch{}; ///< Optional; used instead of the stream's.
    };

    static detail::op_builder describe(const desc& d) {
        detail::op_builder op{PRIMLET_OP_GROUP_NORM};
        op.tensor(PRIMLET_ARG_SRC, d.src).tensor(PRIMLET_ARG_SCALE, d.scale).tensor(PRIMLET_ARG_SHIFT, d.shift);
        op.tensor(PRIMLET_ARG_DST, d.dst).post_ops(d.post_ops).option(PRIMLET_OPTION_CHANNEL_GROUPS, d.groups);
        op.real(PRIMLET_OPTION_EPSILON, d.epsilon);
        return op;
    }

    static void bind(const args& a, unsigned /*post_op_operand_bits*/, detail::arg_list& list) {
        list.tensor(PRIMLET_ARG_SRC, a.src).tensor(PRIMLET_ARG_SCALE, a.scale).tensor(PRIMLET_ARG_SHIFT, a.shift);
        list.tensor(PRIMLET_ARG_DST, a.dst);
    }
};

using group_norm = basic_primitive<group_norm_op>;

} // namespace primlet
