#pragma once

#include "core/ops/matmul_problem.hpp"
#include "core/ops/quantization.hpp"

namespace primlet::core {

/// The [batch..., K, N] weights of a product, with their scales, zero points and offsets, or in a block type.
class weights_operand {
public:
    weights_operand(request& wanted, primlet_slot id);

    /// The operation adds this and those of `values()` to its parameters.
    [[nodiscard]] const parameter& tensor() const { return tensor_; }
    [[nodiscard]] const quantization& values() const { return values_; }

    /// How many of K share the values, or 0 if all do.
    [[nodiscard]] std::int64_t group() const;

    /// Refuses blocks that do not fit the shape, and values that do not, if they are among the inputs.
    void check(shape_source inputs) const;

    /// Sets the weights of a problem and their values, for a result of this shape. If they are packed, the backend then
    /// adds what only it knows: where the pack has them.
    void describe(const arguments& args, const dims& result, matmul_problem& problem) const;

private:
    parameter tensor_;
    quantization values_;
};

/// The values of the tensor in `owner`, under a result of this shape. Those in a pack have no data.
void describe_values(const arguments& args, primlet_slot owner, const quantization& how, const dims& result,
                     quantized_stack& values);

} // namespace primlet::core
