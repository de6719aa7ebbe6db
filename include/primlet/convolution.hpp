// Convolution and its transposed form, in one to three dimensions. See docs/convolution.md.
#pragma once

#include <primlet/math_mode.hpp>
#include <primlet/primitive.hpp>

namespace primlet {

/// dst = post_ops(src * weights + bias). Axes are [N, C, ...] whatever the strides, and channels-last is the fastest.
template <primlet_op Op>
struct convolution_op : detail::product {
    struct desc {
        tensor_desc src{};     ///< [N, IC, spatial...]
        tensor_desc weights{}; ///< [OC, IC / groups, taps...], or if transposed [IC, OC / groups, taps...].
        tensor_desc bias{};    ///< Optional; [OC].
        tensor_desc dst{};     ///< Optional; inferred as [N, OC, spatial...].

        // These have an entry for each spatial axis, or one for all.
        dims stride{};         ///< By default 1.
        dims dilation{};       ///< From one tap to the next; by default 1.
        dims padding{};        ///< Before the image; by default 0.
        dims padding_end{};    ///< After it; by default the same.
        dims output_padding{}; ///< Only if transposed; it lengthens dst.

        std::int64_t groups = 1;
        std::vector<post_op> post_ops{};
        quantization src_quantization{};     ///< Scalars.
        quantization weights_quantization{}; ///< Scalars, or [OC].
        quantization dst_quantization{};     ///< Likewise. It applies after the post-ops.
        math_mode math = math_mode::strict;
    };

    static detail::op_builder describe(const desc& d) {
        detail::op_builder op{Op};
        op.tensor(PRIMLET_ARG_SRC, d.src).tensor(PRIMLET_ARG_WEIGHTS, d.weights).tensor(PRIMLET_ARG_BIAS, d.bias);
        op.tensor(PRIMLET_ARG_DST, d.dst).post_ops(d.post_ops).option(PRIMLET_OPTION_CHANNEL_GROUPS, d.groups);
        op.options(PRIMLET_OPTION_STRIDE, d.stride).options(PRIMLET_OPTION_DILATION, d.dilation);
        op.options(PRIMLET_OPTION_PADDING, d.padding).options(PRIMLET_OPTION_PADDING_END, d.padding_end);
        op.options(PRIMLET_OPTION_OUTPUT_PADDING, d.output_padding);
        op.quantized(PRIMLET_ARG_SRC, d.src_quantization).quantized(PRIMLET_ARG_WEIGHTS, d.weights_quantization);
        op.quantized(PRIMLET_ARG_DST, d.dst_quantization);
        op.option(PRIMLET_OPTION_MATH, static_cast<primlet_math>(d.math));
        return op;
    }
};

using convolution = primitive_with_weights<convolution_op<PRIMLET_OP_CONVOLUTION>>;
using transposed_convolution = primitive_with_weights<convolution_op<PRIMLET_OP_TRANSPOSED_CONVOLUTION>>;

} // namespace primlet
