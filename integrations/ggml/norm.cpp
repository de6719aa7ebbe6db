// RMS_NORM, with the MUL by its weights.
#include "buffer.hpp"
#include "step.hpp"
#include "tensors.hpp"

namespace primlet::ggml {
namespace {

void normalize(session& own, const ggml_tensor& norm, const ggml_tensor& scale, const ggml_tensor& result) {
    const float epsilon = ggml_get_op_params_f32(&norm, 0);
    const auto& layer = own.primitive<rms_norm>(key_of(norm.ne[0], epsilon), [&] {
        return rms_norm::desc{
            .src = {f32, {dynamic, dynamic, dynamic, norm.ne[0]}}, .scale = {f32, {norm.ne[0]}}, .epsilon = epsilon};
    });
    layer.execute(own.on(), {.src = view_of(*norm.src[0]), .scale = view_of(scale, 1), .dst = view_of(result)});
}

} // namespace

std::optional<step> match_scaled_norm(cursor& at) {
    const ggml_tensor* const norm = at.take(GGML_OP_RMS_NORM);
    ggml_tensor* const scaled = norm != nullptr ? at.take(GGML_OP_MUL) : nullptr;
    if (scaled == nullptr || scaled->src[0] != norm || !at.is_private(*norm))
        return {};
    ggml_tensor* const src = norm->src[0];
    ggml_tensor* const scale = scaled->src[1];
    if (src->type != GGML_TYPE_F32 || scale->type != GGML_TYPE_F32 || !is_plain(*src) || !is_plain(*scale) ||
        !ggml_is_vector(scale) || scale->ne[0] != src->ne[0])
        return {};
    return step{scaled, [=](session& own) { normalize(own, *norm, *scale, *scaled); }, {src, scale}};
}

} // namespace primlet::ggml
