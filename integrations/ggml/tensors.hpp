// ggml's tensors as primlet's views. ggml lists axes from the innermost, and primlet from the outermost.
#pragma once

#include <primlet/views.hpp>

#include <ggml.h>

namespace primlet::ggml {

/// `undefined` if primlet has no such type.
data_type data_type_of(ggml_type type);

inline bool is_float(const ggml_tensor& tensor) {
    return tensor.type == GGML_TYPE_F32 || tensor.type == GGML_TYPE_F16 || tensor.type == GGML_TYPE_BF16;
}

/// Whether its type is one that products take as weights, with its blocks in rows.
bool can_be_weights(const ggml_tensor& tensor);

/// Its `rank` innermost axes. The others have size 1.
mutable_view view_of(const ggml_tensor& tensor, int rank = GGML_MAX_DIMS);

/// Weights as [..., K, N].
inline mutable_view matrices_of(const ggml_tensor& weights, int rank) {
    return swap_axes(view_of(weights, rank), -1, -2);
}

/// A type and a rank, with any sizes.
tensor_desc any_shape(data_type type, int rank);

/// The tensor that owns its memory.
inline const ggml_tensor& owner_of(const ggml_tensor& tensor) {
    return *(tensor.view_src != nullptr ? tensor.view_src : &tensor);
}

bool share_memory(const ggml_tensor& one, const ggml_tensor& other);

} // namespace primlet::ggml
