#include "core/ops/weights.hpp"

#include "core/backend.hpp"

namespace primlet::core {
namespace {

/// Packed matrices lie one after another, so their batch strides are those of a dense stack of 1x1 matrices.
matrix_stack packed_stack(const tensor& weights, const dims& result) {
    tensor stack = weights;
    stack.shape[stack.rank() - 1] = stack.shape[stack.rank() - 2] = 1;
    stack.strides = dense_strides(stack.shape);
    for (int axis = 0; axis < stack.rank(); ++axis)
        if (stack.shape[axis] == 1)
            stack.strides[axis] = 0;
    return stack_of(stack, result);
}

} // namespace

weights_operand::weights_operand(request& wanted, primlet_slot id)
    : tensor_{.id = id, .desc = wanted.take_input_or_blocks(id), .packable = true},
      values_(wanted, id, tensor_.desc.rank(), true) {
    const tensor_desc& desc = tensor_.desc;
    if (desc.rank() < 2)
        invalid(slot{id}, " have shape ", desc.shape, ", expected [..., K, N]");
    values_.refuse_groups(desc.rank() - 2);
    for (const parameter& each : values_.parameters()) {
        if (desc.type.has_blocks())
            invalid(slot{each.id}, " are described, expected none since ", desc.type, " has its own in its blocks");
        if (each.id >= PRIMLET_ARG_OFFSETS && !desc.type.is_code())
            unsupported(slot{id}, " is ", desc.type, ", expected an integer type with offsets");
    }
}

std::int64_t weights_operand::group() const {
    const int axis = tensor_.desc.rank() - 2;
    return values_.may_vary(axis) ? values_.group(axis) : 0;
}

void weights_operand::check(shape_source inputs) const {
    const tensor_desc& weights = inputs[tensor_.id];
    check_blocks({tensor_.id}, weights, weights.rank() - 2);
    if (!values_.parameters().empty() && inputs.find(values_.parameters()[0].id) != nullptr)
        values_.check(inputs, weights.shape);
}

void weights_operand::describe(const arguments& args, const dims& result, matmul_problem& problem) const {
    const slot name{tensor_.id};
    const core::tensor& weights = args[name.id];
    const packed_weights* const pack = args.packed(name.id);
    check_blocks(name, weights, weights.rank() - 2);
    if (pack != nullptr && !pack->values.empty()) {
        if (pack->groups != values_.groups())
            invalid(name, " were packed with groups ", pack->groups, ", expected ", values_.groups());
        for (const parameter& each : values_.parameters())
            if (args.packed(each.id) == nullptr)
                invalid(slot{each.id}, " are not in the pack, expected it to hold all values or none");
    }
    problem.packed = {.is_packed = pack != nullptr, .data = pack != nullptr ? pack->data : nullptr};
    problem.weights = pack != nullptr ? packed_stack(weights, result) : stack_of(weights, result);
    describe_values(args, name.id, values_, result, problem.weights_values);
}

void describe_values(const arguments& args, primlet_slot owner, const quantization& how, const dims& result,
                     quantized_stack& values) {
    const auto stack_for = [&](primlet_slot kind) {
        const tensor* given = args.find(kind + owner);
        return given != nullptr && !given->empty() ? stack_of(*given, result) : matrix_stack{};
    };
    const int rank = args[owner].rank();
    values = {stack_for(PRIMLET_ARG_SCALES), stack_for(PRIMLET_ARG_ZERO_POINTS), stack_for(PRIMLET_ARG_OFFSETS),
              how.group(rank - 2), how.group(rank - 1)};
}

} // namespace primlet::core
