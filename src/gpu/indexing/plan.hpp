#pragma once

#include "core/axes.hpp"
#include "gpu/indexing/launch.hpp"

#include <string>

namespace primlet::gpu {

/// Completes arguments that have their tensors, picks and slots, with the axes of a row and with the threads' shares.
void plan_rows(indexing_args& args, const core::shared_axes<3>& vectors, const core::shared_axis<3>& columns,
               bool scatters, const machine& device);

std::string describe(const indexing_args& args);

} // namespace primlet::gpu
