#include "core/ops/softmax.hpp"

#include "core/broadcast.hpp"
#include "core/ops/registry.hpp"

namespace primlet::core {

softmax::softmax(request& wanted, primlet_op op, const std::array<primlet_slot, 3>& slots)
    : operation(op), slots_(slots),
      algorithm_(static_cast<primlet_softmax>(
          wanted.take_integer(PRIMLET_OPTION_ALGORITHM, PRIMLET_SOFTMAX_PLAIN, 1, PRIMLET_SOFTMAX_INF_AS_ZERO))) {
    const auto [input, gradient, output] = slots;
    const tensor_desc first = wanted.take_input(input);
    add_parameter({.id = input, .desc = first, .in_place = true});
    if (gradient != input)
        add_parameter({.id = gradient, .desc = wanted.take_input(gradient), .in_place = true});
    axis_ = checked_axis(wanted.take_integer(PRIMLET_OPTION_AXIS, -1, INT64_MIN, INT64_MAX), {input}, first.rank());
    add_output(output, wanted.take_output(output, parameters().back().desc.type));

    for (const parameter& each : parameters())
        if (!each.desc.type.is_float() || (each.desc.type == PRIMLET_F64) != (first.type == PRIMLET_F64))
            unsupported(slot{each.id}, " is ", each.desc.type,
                        ", expected all tensors in f64, or each in f32, bf16 or f16");
}

dims softmax::infer(shape_source inputs, primlet_slot /*output*/) const {
    const auto [input, gradient, output] = slots_;
    const dims& shape = inputs[input].shape;
    if (!may_equal(inputs[gradient].shape, shape))
        invalid(slot{gradient}, " has shape ", inputs[gradient].shape, ", expected ", slot{input}, "'s ", shape);
    return shape;
}

softmax_problem softmax::problem(const arguments& args) const {
    const auto [input, gradient, output] = slots_;
    check_output(args, output);
    softmax_problem problem{algorithm_, gradient != input, {&args[input], &args[gradient], &args[output]}, {}, {}};
    const auto& [x, g, y] = problem.tensors;
    for (int axis = 0; axis < x->rank(); ++axis) {
        const shared_axis<3> next{x->shape[axis], {x->strides[axis], g->strides[axis], y->strides[axis]}};
        if (axis == axis_)
            problem.along = next;
        else
            problem.rows.push_back(next);
    }
    problem.rows.sort_by(softmax_problem::input);
    problem.rows.merge();
    return problem;
}

std::unique_ptr<operation> take_softmax(request& wanted) { return std::make_unique<softmax>(wanted); }

std::unique_ptr<operation> take_softmax_backward(request& wanted) { return std::make_unique<softmax_backward>(wanted); }

} // namespace primlet::core
