// The layers of a mixture of experts: a grouped matmul, and the whole block. See docs/experts.md.
#pragma once

#include <primlet/matmul.hpp>

namespace primlet {

/// A matmul in which each group of consecutive rows has its own weights and bias.
struct grouped_matmul_op {
    struct desc {
        tensor_desc src{};         ///< [M, K]
        tensor_desc weights{};     ///< [G, K, N]
        tensor_desc group_sizes{}; ///< [G] of s32 or s64, which add up to M.
        tensor_desc bias{};        ///< Optional; broadcasts to [G, N].
        tensor_desc dst{};         ///< Optional; inferred as [M, N].
        std::vector<post_op> post_ops{};
        quantization src_quantization{}; ///< This and the rest are as in matmul.
        quantization weights_quantization{};
        quantization dst_quantization{};
        std::int64_t quantize_src = 0;
        math_mode math = math_mode::strict;
    };

    struct shapes {
        tensor_desc src{};
        tensor_desc weights{};
        tensor_desc group_sizes{};
    };

    struct args {
        const_view src{};
        weights_arg weights{};
        const_view group_sizes{};
        const_view bias{};
        mutable_view dst{};
        post_op_operands post_ops{};
        quantization_args src_quantization{};
        quantization_args weights_quantization{};
        quantization_args dst_quantization{};
        mutable_view scratch{}; ///< Optional; used instead of the stream's.
    };

    static detail::op_builder describe(const desc& d) {
        detail::op_builder op{PRIMLET_OP_GROUPED_MATMUL};
        op.tensor(PRIMLET_ARG_SRC, d.src).tensor(PRIMLET_ARG_WEIGHTS, d.weights).tensor(PRIMLET_ARG_BIAS, d.bias);
        op.tensor(PRIMLET_ARG_GROUP_SIZES, d.group_sizes).tensor(PRIMLET_ARG_DST, d.dst).post_ops(d.post_ops);
        op.quantized(PRIMLET_ARG_SRC, d.src_quantization).quantized(PRIMLET_ARG_WEIGHTS, d.weights_quantization);
        op.quantized(PRIMLET_ARG_DST, d.dst_quantization).option(PRIMLET_OPTION_QUANTIZE_SRC, d.quantize_src);
        op.option(PRIMLET_OPTION_MATH, static_cast<primlet_math>(d.math));
        return op;
    }

    static detail::op_builder describe_inputs(const shapes& s) {
        return detail::product::describe_inputs({s.src, s.weights}).tensor(PRIMLET_ARG_GROUP_SIZES, s.group_sizes);
    }

    static void bind(const args& a, unsigned post_op_operand_bits, detail::arg_list& list) {
        list.tensor(PRIMLET_ARG_SRC, a.src).weights(a.weights).tensor(PRIMLET_ARG_GROUP_SIZES, a.group_sizes);
        list.tensor(PRIMLET_ARG_BIAS, a.bias).tensor(PRIMLET_ARG_DST, a.dst).post_ops(a.post_ops, post_op_operand_bits);
        list.quantized(PRIMLET_ARG_SRC, a.src_quantization).quantized(PRIMLET_ARG_WEIGHTS, a.weights_quantization);
        list.quantized(PRIMLET_ARG_DST, a.dst_quantization);
    }
};

class grouped_matmul : public primitive_with_weights<grouped_matmul_op> {
public:
    using primitive_with_weights::primitive_with_weights;
};

/// For each token x, the sum over its experts of routing * ((function(x gate) * (x up)) down).
struct experts_op {
    struct desc {
        tensor_desc src{};          ///< [tokens, H]
        tensor_desc weights{};      ///< [E, H, 2I]: the gate's columns, and then up's.
        tensor_desc down_weights{}; ///< [E, I, H]
        tensor_desc indices{};      ///< [tokens, k] of s32 or s64. Each is an expert, or -1 for none.
        tensor_desc routing{};      ///< [tokens, k]
        tensor_desc dst{};          ///< Optional; [tokens, H] of src's type.
        post_op function = swish();
        quantization weights_quantization{};
        quantization down_weights_quantization{};
        std::int64_t quantize_src = 0; ///< As in matmul, for each product whose weights are integers or blocks.
        math_mode math = math_mode::strict;

        /// Optional: the gate's weights apart. It and `weights`, which are then up's alone, are both [E, H, I] of one
        /// type.
        tensor_desc gate{};
    };

    struct shapes {
        tensor_desc src{};
        tensor_desc weights{};
        tensor_desc down_weights{};
        tensor_desc indices{};
        tensor_desc routing{};
        tensor_desc gate{};
    };

    struct args {
        const_view src{};
        weights_arg weights{};
        weights_arg down_weights{};
        const_view indices{};
        const_view routing{};
        mutable_view dst{};
        quantization_args weights_quantization{};
        quantization_args down_weights_quantization{};
        weights_arg gate{};     ///< pack_weights packs it too.
        mutable_view scratch{}; ///< Optional; used instead of the stream's.
    };

    static detail::op_builder describe(const desc& d) {
        detail::op_builder op{PRIMLET_OP_EXPERTS};
        add_inputs({d.src, d.weights, d.down_weights, d.indices, d.routing, d.gate}, op);
        op.tensor(PRIMLET_ARG_DST, d.dst).function(d.function.raw).option(PRIMLET_OPTION_QUANTIZE_SRC, d.quantize_src);
        op.quantized(PRIMLET_ARG_WEIGHTS, d.weights_quantization);
        op.quantized(PRIMLET_ARG_DOWN_WEIGHTS, d.down_weights_quantization);
        op.option(PRIMLET_OPTION_MATH, static_cast<primlet_math>(d.math));
        return op;
    }

    static detail::op_builder describe_inputs(const shapes& s) {
        detail::op_builder op;
        add_inputs(s, op);
        return op;
    }

    static void bind(const args& a, unsigned /*post_op_operand_bits*/, detail::arg_list& list) {
        list.tensor(PRIMLET_ARG_SRC, a.src).weights(a.weights).weights(a.down_weights, PRIMLET_ARG_DOWN_WEIGHTS);
        list.tensor(PRIMLET_ARG_INDICES, a.indices).tensor(PRIMLET_ARG_ROUTING, a.routing);
        list.tensor(PRIMLET_ARG_DST, a.dst).quantized(PRIMLET_ARG_WEIGHTS, a.weights_quantization);
        list.quantized(PRIMLET_ARG_DOWN_WEIGHTS, a.down_weights_quantization).weights(a.gate, PRIMLET_ARG_GATE);
    }

private:
    static void add_inputs(const shapes& s, detail::op_builder& op) {
        op.tensor(PRIMLET_ARG_SRC, s.src).tensor(PRIMLET_ARG_WEIGHTS, s.weights);
        op.tensor(PRIMLET_ARG_DOWN_WEIGHTS, s.down_weights).tensor(PRIMLET_ARG_INDICES, s.indices);
        op.tensor(PRIMLET_ARG_ROUTING, s.routing).tensor(PRIMLET_ARG_GATE, s.gate);
    }
};

class experts : public primitive_with_weights<experts_op> {
public:
    using primitive_with_weights::primitive_with_weights;

    /// What pack_weights and packed_size are for `weights`.
    [[nodiscard]] packed_weights pack_down_weights(stream& on, const const_view& weights,
                                                   const quantization_args& values = {},
                                                   const mutable_view& memory = {}) const {
        return pack(PRIMLET_ARG_DOWN_WEIGHTS, on, weights, values, memory);
    }

    [[nodiscard]] std::size_t packed_down_size(const tensor_desc& weights, const quantization& values = {}) const {
        return pack_size(PRIMLET_ARG_DOWN_WEIGHTS, weights, values);
    }
};

} // namespace primlet
