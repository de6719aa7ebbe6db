// What the checks of matmul and convolution share: their inputs, the bound of a sum, and the steps that follow it.
#pragma once

#include "oracle/quantization.hpp"

#include <primlet/math_mode.hpp>

#include <vector>

namespace primlet::oracle {

struct post_op_step {
    primlet_post_op op;
    const_view operand{}; ///< For a sum, a copy of what dst held before the call.
};

struct product_inputs {
    quantized_view src;
    quantized_view weights;
    const_view bias{};
    std::vector<post_op_step> steps{};
    std::int64_t quantize_src = 0;
    math_mode math = math_mode::strict;
    bool on_gpu = false;
};

/// The error that a sum of `depth` products may have, as a share of the sum of their magnitudes.
double product_error(const product_inputs& inputs, std::int64_t depth);

/// Takes a sum of products through the bias, the post-ops and dst's quantisation, and compares dst with the result.
class epilogue {
public:
    /// The bias, and dst's scales and zero points, lack the last `trailing_axes` of dst.
    epilogue(const product_inputs& inputs, const quantized_view& dst, std::size_t trailing_axes = 0);

    [[nodiscard]] mismatch compare(estimate sum, const dims& index) const;

private:
    data_type type_;
    strided_values actual_;
    quantization_args dst_values_;
    bool is_exact_;
    std::vector<std::pair<primlet_post_op, strided_values>> steps_;
};

} // namespace primlet::oracle
