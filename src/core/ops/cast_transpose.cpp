#include "core/ops/cast_transpose.hpp"

#include "core/error.hpp"
#include "core/ops/registry.hpp"

namespace primlet::core {
namespace {

float* scalar_in(const arguments& args, primlet_slot id) {
    const tensor* given = args.find(id);
    return given != nullptr ? reinterpret_cast<float*>(given->data) : nullptr;
}

} // namespace

cast_transpose::cast_transpose(request& wanted)
    : operation(PRIMLET_OP_CAST_TRANSPOSE), saturate_(wanted.take_integer(PRIMLET_OPTION_SATURATE, 1, 0, 1) != 0),
      adapts_tiles_(wanted.take_integer(PRIMLET_OPTION_ADAPT_TILES, 1, 0, 1) != 0) {
    const tensor_desc src = wanted.take_input(PRIMLET_ARG_SRC);
    if (src.rank() != 2)
        invalid("src has shape ", src.shape, ", expected a matrix");
    if (!src.type.is_float() || src.type == PRIMLET_F64)
        unsupported("src is ", src.type, ", expected f32, bf16 or f16");
    add_parameter({.id = PRIMLET_ARG_SRC, .desc = src});

    const requested_output dst = wanted.take_output(PRIMLET_ARG_DST, {PRIMLET_F8_E4M3});
    fp8_ = dst.type;
    if (!fp8_.is_fp8())
        invalid("dst is ", fp8_, ", expected f8_e4m3, f8_e5m2, f8_e4m3_fnuz or f8_e5m2_fnuz");
    add_output(PRIMLET_ARG_DST, dst, true);
    add_output(PRIMLET_ARG_DST_TRANSPOSED, {fp8_, std::nullopt}, true);

    add_parameter({.id = PRIMLET_ARG_SCALE, .desc = {{PRIMLET_F32}, {}}, .optional = true});
    for (const primlet_slot id : {PRIMLET_ARG_AMAX, PRIMLET_ARG_SCALE_INVERSE})
        add_output(id, {{PRIMLET_F32}, std::nullopt}, true);
}

dims cast_transpose::infer(shape_source inputs, primlet_slot output) const {
    const dims& src = inputs[PRIMLET_ARG_SRC].shape;
    return output == PRIMLET_ARG_DST ? src : output == PRIMLET_ARG_DST_TRANSPOSED ? dims{src[1], src[0]} : dims{};
}

cast_transpose_problem cast_transpose::problem(const arguments& args) const {
    check_output(args, PRIMLET_ARG_DST);
    check_output(args, PRIMLET_ARG_DST_TRANSPOSED);
    return {.src = &args[PRIMLET_ARG_SRC],
            .dst = args.find(PRIMLET_ARG_DST),
            .dst_transposed = args.find(PRIMLET_ARG_DST_TRANSPOSED),
            .scale = scalar_in(args, PRIMLET_ARG_SCALE),
            .amax = scalar_in(args, PRIMLET_ARG_AMAX),
            .scale_inverse = scalar_in(args, PRIMLET_ARG_SCALE_INVERSE),
            .fp8 = fp8_,
            .saturate = saturate_,
            .adapts_tiles = adapts_tiles_};
}

std::unique_ptr<operation> take_cast_transpose(request& wanted) { return std::make_unique<cast_transpose>(wanted); }

} // namespace primlet::core
