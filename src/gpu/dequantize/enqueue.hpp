// reorder and gather from GGUF's block types.
#pragma once

#include "core/ops/gather.hpp"
#include "core/ops/reorder.hpp"
#include "gpu/arguments.hpp"

namespace primlet::gpu {

void enqueue_dequantize(const core::reorder_problem& problem, native_stream queue);
void enqueue_dequantize(const core::gather_problem& problem, fault bad_index, native_stream queue);

} // namespace primlet::gpu
