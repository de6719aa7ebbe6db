#pragma once

#include "core/ops/post_ops.hpp"
#include "core/ops/quantization.hpp"
#include "core/ops/window.hpp"

namespace primlet::core {

/// The weights of either form of convolution, as [group][output][input][taps...]. Strides count elements.
struct filter {
    std::byte* data; ///< Null if they are packed.
    data_type type;
    std::int64_t groups;
    std::int64_t outputs; ///< These two count the channels of one group.
    std::int64_t inputs;
    for_each_axis<std::int64_t> taps;

    std::int64_t group_stride;
    std::int64_t output_stride;
    std::int64_t input_stride;
    for_each_axis<std::int64_t> tap_strides;

    [[nodiscard]] std::int64_t tap_count() const { return taps[0] * taps[1] * taps[2]; }

    /// How many products each element of dst has.
    [[nodiscard]] std::int64_t depth() const { return tap_count() * inputs; }
};

/// A step after the sums, as in matmul_step.
struct convolution_step {
    primlet_post_op op;
    image operand;
};

/// Both broadcast to dst, and their data is null if they are absent.
struct quantized_channels {
    image scales;
    image zero_points;
};

/// In the transposed form, tap t of input i adds to output i * stride + t * dilation - padding.
struct convolution_problem {
    std::int64_t images;
    window axes;
    image src;
    filter weights;
    image dst;
    quantized_channels src_values;
    quantized_channels weights_values;
    const packed_weights* packed;
    fixed_vector<convolution_step, PRIMLET_MAX_POST_OPS + 3> steps;
};

class convolution final : public operation {
public:
    convolution(primlet_op id, request& wanted);

    [[nodiscard]] bool is_transposed() const { return id() == PRIMLET_OP_TRANSPOSED_CONVOLUTION; }
    [[nodiscard]] std::int64_t groups() const { return groups_; }
    [[nodiscard]] primlet_math math() const { return math_; }
    [[nodiscard]] const post_op_chain& post_ops() const { return post_ops_; }

    /// The stride, the dilation and the padding, without any sizes.
    [[nodiscard]] const window& axes() const { return axes_; }

    /// Refuses weights that fit no src.
    [[nodiscard]] filter filter_of(const tensor& weights) const;

    /// Refuses shapes that do not fit together.
    [[nodiscard]] convolution_problem problem(const arguments& args) const;

    [[nodiscard]] dims infer(shape_source inputs, primlet_slot output) const override;

private:
    void check_weights(const dims& weights) const;
    [[nodiscard]] std::int64_t checked_output_channels(const dims& src, const dims& weights) const;
    [[nodiscard]] std::int64_t output_size(const dims& src, const dims& weights, int axis) const;

    post_op_chain post_ops_;
    primlet_math math_;
    std::int64_t groups_;
    window axes_;
    for_each_axis<std::int64_t> output_padding_{};
    quantization src_;
    quantization weights_;
    quantization dst_;
};

} // namespace primlet::core
