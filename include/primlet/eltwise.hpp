// Functions of each element, and of each pair of elements. See docs/eltwise.md.
#pragma once

#include <primlet/primitive.hpp>

namespace primlet {

/// dst = function(src). Each tensor here is f32, bf16 or f16.
struct eltwise_op : detail::sized_by_src {
    struct desc {
        tensor_desc src{};
        tensor_desc dst{};  ///< Optional; like src.
        post_op function{}; ///< A post-op without an operand, such as gelu_erf().
    };

    struct args {
        const_view src{};
        mutable_view dst{};     ///< It may be exactly src.
        mutable_view scratch{}; ///< Optional; used instead of the stream's.
    };

    static detail::op_builder describe(const desc& d) {
        detail::op_builder op{PRIMLET_OP_ELTWISE};
        op.tensor(PRIMLET_ARG_SRC, d.src).tensor(PRIMLET_ARG_DST, d.dst).function(d.function.raw);
        return op;
    }

    static void bind(const args& a, unsigned /*post_op_operand_bits*/, detail::arg_list& list) {
        list.tensor(PRIMLET_ARG_SRC, a.src).tensor(PRIMLET_ARG_DST, a.dst);
    }
};

enum class binary_function : primlet_function {
    add = PRIMLET_ADD,
    sub = PRIMLET_SUB,
    mul = PRIMLET_MUL,
    div = PRIMLET_DIV,
    min = PRIMLET_MIN,
    max = PRIMLET_MAX,
    prelu = PRIMLET_PRELU,
};

/// dst = function(src, operand), which broadcast together.
struct binary_op {
    struct desc {
        tensor_desc src{};
        tensor_desc operand{};
        tensor_desc dst{}; ///< Optional; of src's type.
        binary_function function = binary_function::add;
    };

    struct shapes {
        tensor_desc src{};
        tensor_desc operand{};
    };

    struct args {
        const_view src{};
        const_view operand{};
        mutable_view dst{}; ///< It may be exactly either input.
        mutable_view scratch{};
    };

    static detail::op_builder describe(const desc& d) {
        detail::op_builder op{PRIMLET_OP_BINARY};
        op.tensor(PRIMLET_ARG_SRC, d.src).tensor(PRIMLET_ARG_OPERAND, d.operand).tensor(PRIMLET_ARG_DST, d.dst);
        op.option(PRIMLET_OPTION_ALGORITHM, static_cast<primlet_function>(d.function));
        return op;
    }

    static detail::op_builder describe_inputs(const shapes& s) {
        return detail::op_builder{}.tensor(PRIMLET_ARG_SRC, s.src).tensor(PRIMLET_ARG_OPERAND, s.operand);
    }

    static void bind(const args& a, unsigned /*post_op_operand_bits*/, detail::arg_list& list) {
        list.tensor(PRIMLET_ARG_SRC, a.src).tensor(PRIMLET_ARG_OPERAND, a.operand).tensor(PRIMLET_ARG_DST, a.dst);
    }
};

/// dst = function(gate) * src, which broadcast together. The default is SwiGLU.
struct gated_activation_op {
    struct desc {
        tensor_desc gate{};
        tensor_desc src{};
        tensor_desc dst{}; ///< Optional; of gate's type.
        post_op function = swish();
    };

    struct shapes {
        tensor_desc gate{};
        tensor_desc src{};
    };

    struct args {
        const_view gate{};
        const_view src{};
        mutable_view dst{}; ///< It may be exactly either input.
        mutable_view scratch{};
    };

    static detail::op_builder describe(const desc& d) {
        detail::op_builder op{PRIMLET_OP_GATED_ACTIVATION};
        op.tensor(PRIMLET_ARG_GATE, d.gate).tensor(PRIMLET_ARG_SRC, d.src).tensor(PRIMLET_ARG_DST, d.dst);
        op.function(d.function.raw);
        return op;
    }

    static detail::op_builder describe_inputs(const shapes& s) {
        return detail::op_builder{}.tensor(PRIMLET_ARG_GATE, s.gate).tensor(PRIMLET_ARG_SRC, s.src);
    }

    static void bind(const args& a, unsigned /*post_op_operand_bits*/, detail::arg_list& list) {
        list.tensor(PRIMLET_ARG_GATE, a.gate).tensor(PRIMLET_ARG_SRC, a.src).tensor(PRIMLET_ARG_DST, a.dst);
    }
};

using eltwise = basic_primitive<eltwise_op>;
using binary = basic_primitive<binary_op>;
using gated_activation = basic_primitive<gated_activation_op>;

} // namespace primlet
