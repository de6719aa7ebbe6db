// dst = post_ops(src x weights + bias). See docs/matmul.md.
#pragma once

#include <primlet/math_mode.hpp>
#include <primlet/primitive.hpp>

namespace primlet {

/// Slices of M and of N, one task for each pair. Zeros let the plan choose.
struct thread_grid {
    int rows = 0;
    int columns = 0;
};

/// For matmul's quantize_src.
inline constexpr std::int64_t per_row = PRIMLET_PER_ROW;

struct matmul_op : detail::product {
    struct desc {
        tensor_desc src{};     ///< [batch..., M, K]
        tensor_desc weights{}; ///< [batch..., K, N]
        tensor_desc bias{};    ///< Optional; broadcasts to dst.
        tensor_desc dst{};     ///< Optional; inferred as [batch..., M, N].
        std::vector<post_op> post_ops{};
        quantization src_quantization{}; ///< Its scales apply to the product, before the bias.
        quantization weights_quantization{};
        quantization dst_quantization{}; ///< Applies after the post-ops.

        /// Rounds a float src to int8 on the way, for integer weights: per_row, or how many of K share a scale.
        std::int64_t quantize_src = 0;
        math_mode math = math_mode::strict;
        bool rotate = true; ///< Tasks that share rows of src start on different blocks of them.
        thread_grid grid{};
    };

    static detail::op_builder describe(const desc& d) {
        detail::op_builder op{PRIMLET_OP_MATMUL};
        op.tensor(PRIMLET_ARG_SRC, d.src).tensor(PRIMLET_ARG_WEIGHTS, d.weights).tensor(PRIMLET_ARG_BIAS, d.bias);
        op.tensor(PRIMLET_ARG_DST, d.dst).post_ops(d.post_ops).option(PRIMLET_OPTION_ROTATE, d.rotate ? 1 : 0);
        op.option(PRIMLET_OPTION_GRID_ROWS, d.grid.rows).option(PRIMLET_OPTION_GRID_COLUMNS, d.grid.columns);
        op.quantized(PRIMLET_ARG_SRC, d.src_quantization).quantized(PRIMLET_ARG_WEIGHTS, d.weights_quantization);
        op.quantized(PRIMLET_ARG_DST, d.dst_quantization).option(PRIMLET_OPTION_QUANTIZE_SRC, d.quantize_src);
        op.option(PRIMLET_OPTION_MATH, static_cast<primlet_math>(d.math));
        return op;
    }
};

class matmul : public primitive_with_weights<matmul_op> {
public:
    using primitive_with_weights::primitive_with_weights;
};

} // namespace primlet
