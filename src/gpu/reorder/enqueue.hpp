#pragma once

#include "core/ops/reorder.hpp"
#include "gpu/machine.hpp"

namespace primlet::gpu {

/// `plan` may be null.
void enqueue_reorder(const core::reorder_problem& problem, native_stream queue, const machine& device,
                     std::string* plan);

} // namespace primlet::gpu
