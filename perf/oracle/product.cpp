#include "oracle/product.hpp"

#include "oracle/blocks.hpp"
#include "oracle/math_modes.hpp"

#include <cmath>

namespace primlet::oracle {
namespace {

/// A zero point, an offset or a group's scale may be applied before the product, and leaves a value with all the bits
/// of an f32.
data_type multiplied_type(const quantized_view& factor) {
    const bool has_groups = !factor.groups.empty() || has_blocks(factor.tensor.type());
    return factor.values.zero_points || factor.values.offsets || has_groups ? f32 : factor.tensor.type();
}

/// The relative error that a term may have beyond f32's. On a GPU, TF32 cuts both factors to 10 bits, and FP8 tensor
/// cores keep about 14 bits of a sum.
double coarseness_of(const product_inputs& inputs) {
    const data_type type = inputs.src.tensor.type();
    if (is_integer(type) || inputs.quantize_src != 0)
        return 0;
    if (!inputs.on_gpu || (is_integer(inputs.weights.tensor.type()) && inputs.math == math_mode::bf16))
        return splitting_error(inputs.math, multiplied_type(inputs.src), multiplied_type(inputs.weights));
    if (type != f32)
        return bits_of(type) == 8 ? 0x1p-11 : 0;
    if (inputs.math == math_mode::bf16)
        return splitting_error(inputs.math, f32, f32);
    return inputs.math == math_mode::tf32 ? 0x1p-9 : 0;
}

/// Whether the result never passes through a float.
bool is_exact(const product_inputs& inputs, const quantized_view& dst) {
    const std::size_t bias_rank = inputs.bias ? inputs.bias.shape().size() : 0;
    const bool bias_is_row = bias_rank < 2 || inputs.bias.shape()[bias_rank - 2] == 1;
    const bool has_groups = !inputs.src.groups.empty() || !inputs.weights.groups.empty();
    if (dst.values.zero_points && (has_groups || bits_of(inputs.weights.tensor.type()) == 4))
        return false;
    return dst.tensor.type() == s32 && is_integer(inputs.src.tensor.type()) &&
           is_integer(inputs.weights.tensor.type()) && !inputs.src.values.scales && !inputs.weights.values.scales &&
           !inputs.weights.values.offsets && !dst.values.scales && inputs.steps.empty() &&
           (!inputs.bias || (inputs.bias.type() == s32 && bias_is_row));
}

const_view with_trailing_axes(const const_view& tensor, std::size_t count) {
    if (!tensor)
        return tensor;
    dims shape = tensor.shape();
    dims strides = tensor.strides();
    for (std::size_t added = 0; added < count; ++added) {
        shape.push_back(1);
        strides.push_back(0);
    }
    return {tensor.data(), {tensor.type(), shape}, strides};
}

} // namespace

double product_error(const product_inputs& inputs, std::int64_t depth) {
    return (8 + 2 * std::sqrt(depth)) * epsilon + coarseness_of(inputs);
}

epilogue::epilogue(const product_inputs& inputs, const quantized_view& dst, std::size_t trailing_axes)
    : type_(dst.tensor.type()), actual_(dst.tensor, dst.tensor.shape()),
      dst_values_{with_trailing_axes(dst.values.scales, trailing_axes),
                  with_trailing_axes(dst.values.zero_points, trailing_axes)},
      is_exact_(is_exact(inputs, dst)) {
    const dims shape = dst.tensor.shape();
    if (inputs.bias)
        steps_.emplace_back(primlet_post_op{PRIMLET_ADD, 0, 0},
                            strided_values{with_trailing_axes(inputs.bias, trailing_axes), shape});
    for (const post_op_step& step : inputs.steps)
        steps_.emplace_back(step.op, strided_values{step.operand ? step.operand : dst.tensor, shape});
}

mismatch epilogue::compare(estimate sum, const dims& index) const {
    for (const auto& [op, operand] : steps_)
        sum = apply(op, sum, operand.at(index));
    if (dst_values_.scales)
        sum = apply({PRIMLET_MUL, 0, 0}, sum, 1 / value_for(dst_values_.scales, {}, index));
    if (dst_values_.zero_points)
        sum = apply({PRIMLET_ADD, 0, 0}, sum, value_for(dst_values_.zero_points, {}, index));
    if (is_exact_)
        sum.tolerance = 0;
    return sum.stored_as(type_).compare("dst", index, actual_.at(index));
}

} // namespace primlet::oracle
