#include "core/ops/group_norm.hpp"

#include "core/broadcast.hpp"
#include "core/image.hpp"
#include "core/ops/registry.hpp"

#include <cfloat>

namespace primlet::core {

group_norm::group_norm(request& wanted)
    : operation(PRIMLET_OP_GROUP_NORM), groups_(wanted.take_integer(PRIMLET_OPTION_CHANNEL_GROUPS, 1, 1, max_size)),
      epsilon_(wanted.take_real(PRIMLET_OPTION_EPSILON, 1e-5, 0, FLT_MAX)),
      post_ops_(checked_post_ops(wanted.take_post_ops())) {
    for (const primlet_post_op& step : post_ops_)
        if (takes_operand(step.function) || step.function == PRIMLET_SUM)
            unsupported("a post-op is ", function_name(step.function), ", expected a function of one value");
    const tensor_desc src = wanted.take_input(PRIMLET_ARG_SRC);
    add_parameter({.id = PRIMLET_ARG_SRC, .desc = src, .in_place = true});
    for (const primlet_slot id : {PRIMLET_ARG_SCALE, PRIMLET_ARG_SHIFT})
        if (const auto desc = wanted.take_optional_input(id))
            add_parameter({.id = id, .desc = *desc, .follows_dst = true});
    add_output(PRIMLET_ARG_DST, wanted.take_output(PRIMLET_ARG_DST, src.type));
    check_types();
}

dims group_norm::infer(shape_source inputs, primlet_slot /*output*/) const {
    const dims& shape = inputs[PRIMLET_ARG_SRC].shape;
    if (shape.size() < 2 || shape.size() > 2 + spatial_axes)
        invalid("src has shape ", shape, ", expected [N, C] and then up to ", spatial_axes, " spatial axes");
    if (shape[1] != dynamic && shape[1] % groups_ != 0)
        invalid("src has shape ", shape, ", expected channels that are a multiple of the ", groups_, " groups");
    for (const primlet_slot id : {PRIMLET_ARG_SCALE, PRIMLET_ARG_SHIFT})
        if (const tensor_desc* row = inputs.find(id); row != nullptr && !may_equal(row->shape, dims{shape[1]}))
            invalid(slot{id}, " has shape ", row->shape, ", expected ", dims{shape[1]}, " for src's ", shape);
    return shape;
}

group_norm_problem group_norm::problem(const arguments& args) const {
    check_output(args, PRIMLET_ARG_DST);
    const tensor& src = args[PRIMLET_ARG_SRC];
    const tensor& dst = args[PRIMLET_ARG_DST];
    group_norm_problem problem{
        src, dst, args.find(PRIMLET_ARG_SCALE), args.find(PRIMLET_ARG_SHIFT), groups_, epsilon_, post_ops_, {}};
    for (int axis = 2; axis < src.rank(); ++axis)
        problem.pixels.push_back({src.shape[axis], {src.strides[axis], dst.strides[axis]}});
    problem.pixels.sort_by(0);
    problem.pixels.merge();
    return problem;
}

std::unique_ptr<operation> take_group_norm(request& wanted) { return std::make_unique<group_norm>(wanted); }

} // namespace primlet::core
