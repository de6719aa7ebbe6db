#include "tensors.hpp"

namespace primlet::ggml {

data_type data_type_of(ggml_type type) {
    switch (type) {
    case GGML_TYPE_F32: return f32;
    case GGML_TYPE_F16: return f16;
    case GGML_TYPE_BF16: return bf16;
    case GGML_TYPE_I32: return s32;
    case GGML_TYPE_Q8_0: return q8_0;
    case GGML_TYPE_Q4_0: return q4_0;
    case GGML_TYPE_Q5_0: return q5_0;
    case GGML_TYPE_Q4_K: return q4_k;
    case GGML_TYPE_Q5_K: return q5_k;
    case GGML_TYPE_Q6_K: return q6_k;
    case GGML_TYPE_IQ4_NL: return iq4_nl;
    case GGML_TYPE_MXFP4: return mxfp4;
    default: return data_type::undefined;
    }
}

bool can_be_weights(const ggml_tensor& tensor) {
    return is_float(tensor) ||
           (block_elements(data_type_of(tensor.type)) != 0 && tensor.nb[0] == ggml_type_size(tensor.type));
}

mutable_view view_of(const ggml_tensor& tensor, int rank) {
    // ggml's strides count bytes, and the innermost one steps over a whole block.
    const std::size_t bytes = ggml_type_size(tensor.type);
    const std::int64_t block = ggml_blck_size(tensor.type);
    dims shape;
    dims strides;
    for (int axis = rank - 1; axis >= 0; --axis) {
        shape.push_back(tensor.ne[axis]);
        strides.push_back(static_cast<std::int64_t>(tensor.nb[axis] / bytes) * (axis == 0 ? 1 : block));
    }
    return {tensor.data, {data_type_of(tensor.type), shape}, strides};
}

tensor_desc any_shape(data_type type, int rank) {
    dims shape;
    for (int axis = 0; axis < rank; ++axis)
        shape.push_back(dynamic);
    return {type, shape};
}

bool share_memory(const ggml_tensor& one, const ggml_tensor& other) {
    const auto start = [](const ggml_tensor& tensor) { return reinterpret_cast<std::uintptr_t>(tensor.data); };
    return start(one) < start(other) + ggml_nbytes(&other) && start(other) < start(one) + ggml_nbytes(&one);
}

} // namespace primlet::ggml
