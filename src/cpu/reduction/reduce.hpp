// The entry to the reduction driver, which global pooling shares.
#pragma once

#include "core/backend.hpp"
#include "core/ops/reduction.hpp"
#include "cpu/runtime/machine.hpp"

namespace primlet::cpu::reduction {

void reduce(const core::reduction_problem& problem, const machine& host, const core::call& current);

/// For a src up to this one.
std::size_t scratch_bound(const core::tensor_desc& src, core::data_type dst, primlet_reduction algorithm, int threads);

} // namespace primlet::cpu::reduction
