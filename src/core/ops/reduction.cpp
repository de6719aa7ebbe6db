#include "core/ops/reduction.hpp"

#include "core/ops/registry.hpp"

namespace primlet::core {

reduction::reduction(request& wanted)
    : operation(PRIMLET_OP_REDUCTION), algorithm_(static_cast<primlet_reduction>(wanted.take_integer(
                                           PRIMLET_OPTION_ALGORITHM, PRIMLET_REDUCE_SUM, 1, PRIMLET_REDUCE_ARGMIN))),
      keep_dims_(wanted.take_integer(PRIMLET_OPTION_KEEP_DIMS, 0, 0, 1) != 0) {
    const tensor_desc src = wanted.take_input(PRIMLET_ARG_SRC);
    const dims axes = wanted.take_list(PRIMLET_OPTION_AXIS);
    for (const std::int64_t given : axes) {
        const int axis = checked_axis(given, {PRIMLET_ARG_SRC}, src.rank());
        if (reduces(axis))
            invalid("axes are ", axes, ", expected each axis at most once");
        axes_ |= 1U << axis;
    }
    if (axes.empty())
        axes_ = (1U << src.rank()) - 1;
    if (finds_index() && axes.size() > 1 && axes.size() < src.rank())
        invalid("axes are ", axes, ", expected one axis or all for argmax and argmin");
    if (!src.type.is_float())
        unsupported("src is ", src.type, ", expected f64, f32, bf16 or f16");
    add_parameter({.id = PRIMLET_ARG_SRC, .desc = src});

    const requested_output dst = wanted.take_output(PRIMLET_ARG_DST, finds_index() ? data_type{PRIMLET_S64} : src.type);
    if (finds_index() && dst.type != PRIMLET_S64)
        invalid("dst is ", dst.type, ", expected s64 for argmax and argmin");
    if (!finds_index() && !dst.type.is_float())
        unsupported("dst is ", dst.type, ", expected f64, f32, bf16 or f16");
    add_output(PRIMLET_ARG_DST, dst);
}

dims reduction::infer(shape_source inputs, primlet_slot /*output*/) const {
    const dims& src = inputs[PRIMLET_ARG_SRC].shape;
    dims result;
    for (int axis = 0; axis < src.size(); ++axis) {
        if (reduces(axis) && src[axis] == 0 && finds_index())
            invalid("src has shape ", src, ", which is empty along axis ", axis,
                    "; expected an element for argmax or argmin to find");
        if (!reduces(axis) || keep_dims_)
            result.push_back(reduces(axis) ? 1 : src[axis]);
    }
    return result;
}

tensor reduction::dst_with_all_axes(const arguments& args) const {
    const tensor& given = args[PRIMLET_ARG_DST];
    tensor dst = given;
    if (keep_dims_)
        return dst;
    dst.shape = dst.strides = {};
    for (int axis = 0, own = 0; axis < args[PRIMLET_ARG_SRC].rank(); ++axis) {
        dst.shape.push_back(reduces(axis) ? 1 : given.shape[own]);
        dst.strides.push_back(reduces(axis) ? 0 : given.strides[own++]);
    }
    return dst;
}

reduction_problem reduction::problem(const arguments& args) const {
    check_output(args, PRIMLET_ARG_DST);
    const tensor& src = args[PRIMLET_ARG_SRC];
    const tensor dst = dst_with_all_axes(args);
    reduction_problem problem{algorithm_, src.type, dst.type, src.data, dst.data, {}, {}};
    for (int axis = 0; axis < src.rank(); ++axis) {
        std::int64_t stride = src.strides[axis];
        if (!reduces(axis)) {
            problem.kept.push_back({src.shape[axis], {stride, dst.strides[axis]}});
            continue;
        }
        if (stride < 0 && !finds_index()) { // The direction does not matter, and forwards is faster.
            problem.src += stride * (src.shape[axis] - 1) * src.type.bytes();
            stride = -stride;
        }
        problem.reduced.push_back({src.shape[axis], {stride}});
    }
    problem.kept.sort_by(0);
    problem.kept.merge();
    if (!finds_index())
        problem.reduced.sort_by(0);
    problem.reduced.merge();
    return problem;
}

std::unique_ptr<operation> take_reduction(request& wanted) { return std::make_unique<reduction>(wanted); }

} // namespace primlet::core
