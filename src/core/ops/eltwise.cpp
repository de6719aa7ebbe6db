#include "core/ops/eltwise.hpp"

#include "core/broadcast.hpp"
#include "core/ops/post_ops.hpp"
#include "core/ops/registry.hpp"

#include <cmath>

namespace primlet::core {

primlet_post_op take_function(request& wanted, primlet_op op) {
    const bool of_two_values = op == PRIMLET_OP_BINARY;
    const primlet_function usual = of_two_values ? PRIMLET_ADD : op == PRIMLET_OP_GATED_ACTIVATION ? PRIMLET_SWISH : 0;
    const auto function =
        static_cast<primlet_function>(wanted.take_integer(PRIMLET_OPTION_ALGORITHM, usual, INT32_MIN, INT32_MAX));
    const auto parameter = [&](primlet_option_key key, double fallback) {
        return static_cast<float>(wanted.take_real(key, fallback, -INFINITY, INFINITY));
    };
    const names::function_entry* const known = names::find(names::functions, function);
    const primlet_post_op taken{function, parameter(PRIMLET_OPTION_ALPHA, known != nullptr ? known->alpha : 0),
                                parameter(PRIMLET_OPTION_BETA, known != nullptr ? known->beta : 0)};
    if (taken.function == 0)
        invalid("the function is missing, expected a primlet_function");
    check_function(taken, -1);
    if (takes_operand(taken.function) != of_two_values || taken.function == PRIMLET_SUM)
        invalid("the function is ", function_name(taken.function), ", expected ",
                of_two_values ? "add, sub, mul, div, min, max or prelu" : "a function of one value");
    return taken;
}

eltwise::eltwise(request& wanted, primlet_op op)
    : operation(op), x_(op == PRIMLET_OP_GATED_ACTIVATION ? PRIMLET_ARG_GATE : PRIMLET_ARG_SRC),
      y_(op == PRIMLET_OP_BINARY ? PRIMLET_ARG_OPERAND : PRIMLET_ARG_SRC), function_(take_function(wanted, op)) {
    add_parameter({.id = x_, .desc = wanted.take_input(x_), .in_place = true});
    if (y_ != x_)
        add_parameter({.id = y_, .desc = wanted.take_input(y_), .in_place = true});
    add_output(PRIMLET_ARG_DST, wanted.take_output(PRIMLET_ARG_DST, parameters().front().desc.type));
    check_types();
}

dims eltwise::infer(shape_source inputs, primlet_slot /*output*/) const {
    const std::optional<dims> shape = broadcast_together(inputs[x_].shape, inputs[y_].shape);
    if (!shape)
        invalid(slot{y_}, " has shape ", inputs[y_].shape, ", expected one that broadcasts with ", slot{x_}, "'s ",
                inputs[x_].shape);
    return *shape;
}

eltwise_problem eltwise::problem(const arguments& args) const {
    check_output(args, PRIMLET_ARG_DST);
    eltwise_problem problem{function_, y_ != x_, {&args[x_], &args[y_], &args[PRIMLET_ARG_DST]}, {}};
    const auto& [x, y, dst] = problem.tensors;
    const int rank = dst->rank();
    for (int axis = 0; axis < rank; ++axis)
        problem.axes.push_back(
            {dst->shape[axis], {x->broadcast_stride(rank, axis), y->broadcast_stride(rank, axis), dst->strides[axis]}});
    problem.axes.sort_by(eltwise_problem::output);
    problem.axes.merge();
    return problem;
}

std::unique_ptr<operation> take_eltwise(request& wanted) {
    return std::make_unique<eltwise>(wanted, PRIMLET_OP_ELTWISE);
}

std::unique_ptr<operation> take_binary(request& wanted) { return std::make_unique<eltwise>(wanted, PRIMLET_OP_BINARY); }

std::unique_ptr<operation> take_gated_activation(request& wanted) {
    return std::make_unique<eltwise>(wanted, PRIMLET_OP_GATED_ACTIVATION);
}

} // namespace primlet::core
