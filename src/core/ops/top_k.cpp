#include "core/ops/top_k.hpp"

#include "core/ops/registry.hpp"

namespace primlet::core {

top_k::top_k(request& wanted)
    : operation(PRIMLET_OP_TOP_K), k_(wanted.take_integer(PRIMLET_OPTION_K, 1, 0, largest_k)),
      largest_(wanted.take_integer(PRIMLET_OPTION_LARGEST, 1, 0, 1) == 1) {
    const tensor_desc src = wanted.take_input(PRIMLET_ARG_SRC);
    add_parameter({.id = PRIMLET_ARG_SRC, .desc = src});
    axis_ =
        checked_axis(wanted.take_integer(PRIMLET_OPTION_AXIS, -1, INT64_MIN, INT64_MAX), {PRIMLET_ARG_SRC}, src.rank());
    const requested_output dst = wanted.take_output(PRIMLET_ARG_DST, src.type);
    const requested_output indices = wanted.take_output(PRIMLET_ARG_INDICES, {PRIMLET_S64});
    index_type_ = indices.type;
    add_output(PRIMLET_ARG_DST, dst);
    add_output(PRIMLET_ARG_INDICES, indices);

    check_types({PRIMLET_ARG_INDICES});
    if (dst.type != src.type)
        unsupported("dst is ", dst.type, ", expected src's ", src.type);
}

dims top_k::infer(shape_source inputs, primlet_slot /*output*/) const {
    dims shape = inputs[PRIMLET_ARG_SRC].shape;
    if (shape[axis_] != dynamic && shape[axis_] < k_)
        invalid("k is ", k_, " and src has shape ", shape, ", expected at least k elements along axis ", axis_);
    if (index_type_ == PRIMLET_S32 && shape[axis_] - 1 > INT32_MAX)
        invalid("indices are s32 and src has shape ", shape, ", expected s64 for so long an axis");
    shape[axis_] = k_;
    return shape;
}

top_k_problem top_k::problem(const arguments& args) const {
    check_output(args, PRIMLET_ARG_DST);
    check_output(args, PRIMLET_ARG_INDICES);
    top_k_problem problem{
        k_, largest_, {&args[PRIMLET_ARG_SRC], &args[PRIMLET_ARG_DST], &args[PRIMLET_ARG_INDICES]}, {}, {}};
    const auto& [src, dst, indices] = problem.tensors;
    for (int axis = 0; axis < src->rank(); ++axis) {
        const shared_axis<3> next{src->shape[axis], {src->strides[axis], dst->strides[axis], indices->strides[axis]}};
        if (axis == axis_)
            problem.along = next;
        else
            problem.rows.push_back(next);
    }
    problem.rows.sort_by(top_k_problem::src);
    problem.rows.merge();
    return problem;
}

std::unique_ptr<operation> take_top_k(request& wanted) { return std::make_unique<top_k>(wanted); }

} // namespace primlet::core
