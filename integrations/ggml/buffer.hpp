// The type of buffer in which weights are packed.
#pragma once

#include "weights.hpp"

#include <ggml-backend-impl.h>

namespace primlet::ggml {

ggml_backend_buffer_type packing_buffer_type(ggml_backend_dev_t device);

/// Whether the tensor, or the one that it views, is in such a buffer.
bool is_stored(const ggml_tensor& tensor);

/// Null unless it is, and has memory.
stored_weights* stored_weights_of(const ggml_tensor& tensor);

/// Whether it is a whole pack of this rank. So are the weights of a model that has no memory, and is only measured.
bool is_pack(const ggml_tensor& tensor, int rank);

/// Whether it lies in host memory, in ggml's own layout.
bool is_plain(const ggml_tensor& tensor);

} // namespace primlet::ggml
