#include "core/ops/norm.hpp"

#include "core/broadcast.hpp"
#include "core/ops/registry.hpp"

#include <cfloat>

namespace primlet::core {

norm::norm(request& wanted, primlet_op op)
    : operation(op), epsilon_(wanted.take_real(PRIMLET_OPTION_EPSILON, 1e-5, 0, FLT_MAX)) {
    const tensor_desc src = wanted.take_input(PRIMLET_ARG_SRC);
    add_parameter({.id = PRIMLET_ARG_SRC, .desc = src, .in_place = true});
    for (const primlet_slot id : {PRIMLET_ARG_RESIDUAL, PRIMLET_ARG_SCALE, PRIMLET_ARG_SHIFT})
        if (const auto desc = wanted.take_optional_input(id))
            add_parameter({.id = id, .desc = *desc, .follows_dst = true, .in_place = id == PRIMLET_ARG_RESIDUAL});
    add_output(PRIMLET_ARG_DST, wanted.take_output(PRIMLET_ARG_DST, src.type));
    if (const tensor_desc* residual = find(parameters(), PRIMLET_ARG_RESIDUAL))
        add_output(PRIMLET_ARG_SUM, wanted.take_output(PRIMLET_ARG_SUM, residual->type), true);
    else if (wanted.take_output(PRIMLET_ARG_SUM, {}).type.is_known())
        invalid("sum is described without a residual, expected both or neither");
    check_types();
}

dims norm::infer(shape_source inputs, primlet_slot /*output*/) const {
    const dims& shape = inputs[PRIMLET_ARG_SRC].shape;
    if (shape.empty())
        invalid("src has rank 0, expected an axis to normalise");
    for (const primlet_slot id : {PRIMLET_ARG_SCALE, PRIMLET_ARG_SHIFT})
        if (const tensor_desc* row = inputs.find(id); row != nullptr && !may_equal(row->shape, dims{shape.back()}))
            invalid(slot{id}, " has shape ", row->shape, ", expected ", dims{shape.back()}, " for src's ", shape);
    if (const tensor_desc* residual = inputs.find(PRIMLET_ARG_RESIDUAL);
        residual != nullptr && !broadcasts_to(residual->shape, shape))
        invalid("residual has shape ", residual->shape, ", expected one that broadcasts to src's ", shape);
    return shape;
}

norm_problem norm::problem(const arguments& args) const {
    check_output(args, PRIMLET_ARG_DST);
    check_output(args, PRIMLET_ARG_SUM);
    const tensor& src = args[PRIMLET_ARG_SRC];
    norm_problem problem{id() == PRIMLET_OP_LAYER_NORM,
                         epsilon_,
                         {&src, args.find(PRIMLET_ARG_RESIDUAL), &args[PRIMLET_ARG_DST], args.find(PRIMLET_ARG_SUM)},
                         args.find(PRIMLET_ARG_SCALE),
                         args.find(PRIMLET_ARG_SHIFT),
                         {},
                         {}};
    for (int axis = 0; axis < src.rank(); ++axis) {
        problem.along = {src.shape[axis]};
        for (int role = 0; role < norm_problem::roles; ++role)
            if (const tensor* each = problem.tensors[role])
                problem.along.strides[role] = each->broadcast_stride(src.rank(), axis);
        if (axis < src.rank() - 1)
            problem.rows.push_back(problem.along);
    }
    problem.rows.sort_by(norm_problem::src);
    problem.rows.merge();
    return problem;
}

std::unique_ptr<operation> take_layer_norm(request& wanted) {
    return std::make_unique<norm>(wanted, PRIMLET_OP_LAYER_NORM);
}

std::unique_ptr<operation> take_rms_norm(request& wanted) {
    return std::make_unique<norm>(wanted, PRIMLET_OP_RMS_NORM);
}

} // namespace primlet::core
