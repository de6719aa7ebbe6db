#include "core/ops/scatter.hpp"

#include "core/broadcast.hpp"
#include "core/ops/registry.hpp"

namespace primlet::core {
namespace {

constexpr primlet_slot dst_scales = PRIMLET_ARG_SCALES + int{PRIMLET_ARG_DST};

} // namespace

scatter::scatter(request& wanted)
    : operation(PRIMLET_OP_SCATTER),
      finds_scales_(wanted.take_integer(PRIMLET_OPTION_QUANTIZE_SRC, 0, PRIMLET_PER_ROW, 0) != 0) {
    const tensor_desc src = wanted.take_input(PRIMLET_ARG_SRC);
    add_parameter({.id = PRIMLET_ARG_SRC, .desc = src});
    add_parameter({.id = PRIMLET_ARG_INDICES, .desc = wanted.take_input(PRIMLET_ARG_INDICES)});
    const tensor_desc dst = wanted.take_input(PRIMLET_ARG_DST); // Nothing else gives its shape.
    add_parameter({.id = PRIMLET_ARG_DST, .desc = dst, .mode = access::write});

    const bool quantizes = src.type.computes_in_f32() && (dst.type.is_fp8() || dst.type == PRIMLET_S8);
    if (dst.type == src.type ? src.type.bits() < 8 : !quantizes && !(src.type.is_float() && dst.type.is_float()))
        unsupported("src is ", src.type, " and dst is ", dst.type,
                    ", expected one type of 8 bits or more, two float types, or f32, bf16 or f16 into FP8 or s8");
    if (const std::optional<tensor_desc> scales = wanted.take_optional_input(dst_scales)) {
        if (!quantizes)
            invalid("dst's scales are given with src in ", src.type, " and dst in ", dst.type,
                    ", expected them only for f32, bf16 or f16 into FP8 or s8");
        add_parameter({.id = dst_scales,
                       .desc = *scales,
                       .mode = finds_scales_ ? access::write : access::read,
                       .follows_dst = true});
    } else if (finds_scales_) {
        invalid("dst's scales are missing, expected the type and shape of those that the call is to find");
    }
    check_types({PRIMLET_ARG_INDICES}, {PRIMLET_ARG_SRC, PRIMLET_ARG_DST});
    check_shapes(parameters());
}

int scatter::check_shapes(shape_source tensors) const {
    const dims& src = tensors[PRIMLET_ARG_SRC].shape;
    const dims& indices = tensors[PRIMLET_ARG_INDICES].shape;
    const dims& dst = tensors[PRIMLET_ARG_DST].shape;
    const int row_rank = src.size() - indices.size();
    if (row_rank < 0 || !may_equal(dims{src.begin(), indices.size()}, indices))
        invalid("src has shape ", src, ", expected one that starts with the indices' ", indices);
    const dims row{src.begin() + indices.size(), row_rank};
    const int slot_axes = dst.size() - row_rank;
    if (slot_axes < 1 || !may_equal(dims{dst.begin() + slot_axes, row_rank}, row))
        invalid("dst has shape ", dst, ", expected one or more axes of slots and then src's rows of ", row);

    if (const tensor_desc* scales = tensors.find(dst_scales)) {
        dims vectors = dst;
        vectors.back() = 1;
        if (finds_scales_ && (row.empty() || row.back() == 0))
            invalid("src has rows of shape ", row, ", expected elements along a last axis to find each scale from");
        if (finds_scales_ ? !may_equal(scales->shape, vectors) : !broadcasts_to(scales->shape, vectors))
            invalid("dst's scales have shape ", scales->shape, ", expected ",
                    finds_scales_ ? "" : "one that broadcasts to ", vectors);
    }
    return slot_axes;
}

dims scatter::infer(shape_source inputs, primlet_slot output) const {
    check_shapes(inputs);
    return inputs[output].shape;
}

scatter_problem scatter::problem(const arguments& args) const {
    const int slot_axes = check_shapes(args);
    const tensor& src = args[PRIMLET_ARG_SRC];
    const tensor& indices = args[PRIMLET_ARG_INDICES];
    const tensor& dst = args[PRIMLET_ARG_DST];
    const tensor* const scales = args.find(dst_scales);
    scatter_problem problem{src, indices, dst, scales, finds_scales_};
    for (int axis = 0; axis < indices.rank(); ++axis)
        problem.picks.push_back({indices.shape[axis], {indices.strides[axis], src.strides[axis]}});
    for (int axis = 0; axis < dst.rank(); ++axis) {
        const std::int64_t scale_stride = scales != nullptr ? scales->broadcast_stride(dst.rank(), axis) : 0;
        if (axis < slot_axes) {
            problem.slots.push_back({dst.shape[axis], {dst.strides[axis], scale_stride}});
            continue;
        }
        const shared_axis<3> next{dst.shape[axis],
                                  {src.strides[axis - slot_axes + indices.rank()], dst.strides[axis], scale_stride}};
        if (scales != nullptr && axis == dst.rank() - 1)
            problem.columns = next;
        else
            problem.row.push_back(next);
    }
    problem.picks.merge();
    problem.slots.merge();
    problem.row.sort_by(1);
    problem.row.merge();
    if (scales == nullptr)
        problem.columns = problem.row.take_innermost();
    return problem;
}

std::unique_ptr<operation> take_scatter(request& wanted) { return std::make_unique<scatter>(wanted); }

} // namespace primlet::core
