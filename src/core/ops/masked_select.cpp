#include "core/ops/masked_select.hpp"

#include "core/broadcast.hpp"
#include "core/ops/registry.hpp"

namespace primlet::core {
namespace {

/// src, broadcast against the mask.
tensor_desc candidates(shape_source inputs) {
    const tensor_desc& src = inputs[PRIMLET_ARG_SRC];
    const dims& mask = inputs[PRIMLET_ARG_MASK].shape;
    const std::optional<dims> shape = broadcast_together(src.shape, mask);
    if (!shape)
        invalid("mask has shape ", mask, " and src has shape ", src.shape, ", expected sizes that are equal or 1");
    const tensor_desc result{src.type, *shape};
    check_size({PRIMLET_ARG_SRC}, result);
    return result;
}

} // namespace

masked_select::masked_select(request& wanted) : operation(PRIMLET_OP_MASKED_SELECT) {
    const tensor_desc src = wanted.take_input(PRIMLET_ARG_SRC);
    const tensor_desc mask = wanted.take_input(PRIMLET_ARG_MASK);
    if (src.type.bits() < 8)
        unsupported("src is ", src.type, ", expected a type of 1, 2, 4 or 8 bytes");
    if (mask.type != PRIMLET_BOOL && mask.type != PRIMLET_U8 && mask.type != PRIMLET_S8)
        invalid("mask is ", mask.type, ", expected boolean, u8 or s8");
    add_parameter({.id = PRIMLET_ARG_SRC, .desc = src});
    add_parameter({.id = PRIMLET_ARG_MASK, .desc = mask});

    const requested_output dst = wanted.take_output(PRIMLET_ARG_DST, src.type);
    if (dst.type != src.type)
        invalid("dst is ", dst.type, ", expected src's ", src.type);
    add_output(PRIMLET_ARG_DST, dst, true);

    const requested_output count = wanted.take_output(PRIMLET_ARG_COUNT, {PRIMLET_S64});
    if (count.type != PRIMLET_S64)
        invalid("count is ", count.type, ", expected s64");
    add_output(PRIMLET_ARG_COUNT, count);
}

dims masked_select::infer(shape_source inputs, primlet_slot output) const {
    candidates(inputs);
    return output == PRIMLET_ARG_DST ? dims{dynamic} : dims{};
}

masked_select_problem masked_select::problem(const arguments& args) {
    const tensor_desc all = candidates(args);
    const tensor& src = args[PRIMLET_ARG_SRC];
    const tensor& mask = args[PRIMLET_ARG_MASK];
    const tensor* dst = args.find(PRIMLET_ARG_DST);
    return {.elements = all.elements(),
            .element_bytes = src.type.bytes(),
            .src = src.data,
            .src_layout = broadcast_layout(src, all.shape, all.rank()),
            .mask = reinterpret_cast<const std::uint8_t*>(mask.data),
            .mask_layout = broadcast_layout(mask, all.shape, all.rank()),
            .dst = dst != nullptr ? dst->data : nullptr,
            .dst_stride = dst != nullptr && dst->shape[0] > 1 ? dst->strides[0] : 1,
            .capacity = dst != nullptr ? dst->shape[0] : 0,
            .count = reinterpret_cast<std::int64_t*>(args[PRIMLET_ARG_COUNT].data)};
}

std::unique_ptr<operation> take_masked_select(request& wanted) { return std::make_unique<masked_select>(wanted); }

} // namespace primlet::core
