#include "core/ops/reorder.hpp"

#include "core/ops/registry.hpp"

namespace primlet::core {

shared_axes<2> reorder_problem::of_src_and_dst(const shared_axes<roles>& some) {
    shared_axes<2> both;
    for (int axis = 0; axis < some.size(); ++axis)
        both.push_back({some[axis].size, {some[axis].strides[src], some[axis].strides[dst]}});
    return both;
}

reorder_matrices::reorder_matrices(const reorder_problem& problem, std::int64_t enough)
    : outer(problem.axes), columns(outer.take_innermost()) {
    constexpr int dst = reorder_problem::dst;
    outer.sort_by(dst);
    transposes = outer.size() > 0 && std::abs(outer[outer.size() - 1].strides[dst]) < std::abs(columns.strides[dst]);
    rows = outer.take_long_enough(transposes ? 0 : enough / columns.size);
}

reorder::reorder(request& wanted)
    : operation(PRIMLET_OP_REORDER), saturate_(wanted.take_integer(PRIMLET_OPTION_SATURATE, 1, 0, 1) != 0) {
    const tensor_desc src = wanted.take_input_or_blocks(PRIMLET_ARG_SRC);
    add_parameter({.id = PRIMLET_ARG_SRC, .desc = src});
    src_ = {wanted, PRIMLET_ARG_SRC, src.rank()};
    dst_ = {wanted, PRIMLET_ARG_DST, src.rank()};
    for (const quantization* side : {&src_, &dst_})
        for (const parameter& values : side->parameters()) {
            if (src.type.has_blocks())
                unsupported(slot{values.id}, " are described, expected none with src in ", src.type);
            if (values.desc.type.bits() == 4)
                unsupported(slot{values.id}, " are ", values.desc.type, ", expected s32, s8 or u8");
            add_parameter(values);
        }
    const requested_output dst =
        wanted.take_output(PRIMLET_ARG_DST, src.type.has_blocks() ? data_type{PRIMLET_F32} : src.type);
    const bool only_moves = dst.type == src.type && parameters().size() == 1 && src.type.bits() >= 8;
    add_output(PRIMLET_ARG_DST, dst);

    if (src.type.has_blocks()) {
        check_types({}, {PRIMLET_ARG_SRC});
        return;
    }
    for (const auto& [name, type] : {std::pair{"src", src.type}, {"dst", dst.type}})
        if (!only_moves && !type.is_float() && !type.is_fp8() && type != PRIMLET_S32 && type != PRIMLET_S8 &&
            type != PRIMLET_U8)
            unsupported(name, " is ", type, ", expected f64, f32, bf16, f16, an FP8 type, s32, s8 or u8");
}

dims reorder::infer(shape_source inputs, primlet_slot /*output*/) const {
    const dims& shape = inputs[PRIMLET_ARG_SRC].shape;
    // Only a view says along which axis its blocks run.
    if (const int block = inputs[PRIMLET_ARG_SRC].type.block_elements();
        block != 0 &&
        std::ranges::none_of(shape, [&](std::int64_t size) { return size == dynamic || size % block == 0; }))
        invalid("src is ", inputs[PRIMLET_ARG_SRC], ", expected a multiple of its block of ", block, " along an axis");
    src_.check(inputs, shape);
    dst_.check(inputs, shape);
    return shape;
}

reorder_problem reorder::problem(const arguments& args) const {
    check_output(args, PRIMLET_ARG_DST);
    const auto values = [&](primlet_slot kind, primlet_slot owner) { return args.find(kind + owner); };
    reorder_problem problem{{&args[PRIMLET_ARG_SRC], &args[PRIMLET_ARG_DST],
                             values(PRIMLET_ARG_ZERO_POINTS, PRIMLET_ARG_SRC),
                             values(PRIMLET_ARG_SCALES, PRIMLET_ARG_SRC), values(PRIMLET_ARG_SCALES, PRIMLET_ARG_DST),
                             values(PRIMLET_ARG_ZERO_POINTS, PRIMLET_ARG_DST)},
                            {},
                            parameters().size() > 2,
                            saturate_};
    const dims& shape = args[PRIMLET_ARG_SRC].shape;
    for (int axis = 0; axis < shape.size(); ++axis) {
        shared_axis<reorder_problem::roles> next{shape[axis]};
        for (int role = 0; role < reorder_problem::roles; ++role) {
            if (problem.tensors[role] != nullptr)
                next.strides[role] = problem.tensors[role]->broadcast_stride(shape.size(), axis);
            if (role > reorder_problem::dst && next.strides[role] != 0)
                next.groups[role] = (role <= reorder_problem::src_scales ? src_ : dst_).group(axis);
        }
        problem.axes.push_back(next);
    }
    problem.axes.sort_by(reorder_problem::src);
    problem.axes.merge();
    return problem;
}

std::unique_ptr<operation> take_reorder(request& wanted) { return std::make_unique<reorder>(wanted); }

} // namespace primlet::core
