#include "core/ops/pixel_operation.hpp"

#include "core/ops/window.hpp"

namespace primlet::core {

pixel_operation::pixel_operation(request& wanted, primlet_op op) : operation(op) {
    const tensor_desc src = wanted.take_input(PRIMLET_ARG_SRC);
    checked_spatial_rank(src);
    if (!src.type.computes_in_f32() && src.type != PRIMLET_S8 && src.type != PRIMLET_U8)
        unsupported("src is ", src.type, ", expected f32, bf16, f16, s8 or u8");
    add_parameter({.id = PRIMLET_ARG_SRC, .desc = src});
}

void pixel_operation::take_dst(request& wanted) {
    const data_type type = parameters().front().desc.type;
    const requested_output dst = wanted.take_output(PRIMLET_ARG_DST, type);
    if (dst.type != type)
        unsupported("dst is ", dst.type, ", expected src's type, ", type);
    add_output(PRIMLET_ARG_DST, dst);
}

dims pixel_operation::infer(shape_source inputs, primlet_slot /*output*/) const {
    const dims& src = inputs[PRIMLET_ARG_SRC].shape;
    dims dst = src;
    for (int axis = 2; axis < src.size(); ++axis) {
        if (src[axis] == 0)
            invalid("src has shape ", src, ", expected at least one pixel along each spatial axis");
        dst[axis] = output_size(src, axis, axis - src.size() + spatial_axes);
    }
    return dst;
}

image_pair pixel_operation::images(const arguments& args) const {
    check_output(args, PRIMLET_ARG_DST);
    const tensor& src = args[PRIMLET_ARG_SRC];
    const tensor& dst = args[PRIMLET_ARG_DST];
    return {src.shape[0],
            src.shape[1],
            image_of(src, src.rank()),
            image_of(dst, dst.rank()),
            spatial_sizes(src.shape),
            spatial_sizes(dst.shape)};
}

} // namespace primlet::core
