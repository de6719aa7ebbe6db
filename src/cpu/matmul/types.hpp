// Which types and quantisations the CPU's matmul takes.
#pragma once

#include "core/ops/matmul.hpp"
#include "cpu/matmul/method.hpp"

namespace primlet::cpu {

/// Refuses those that it does not.
gemm_types checked_types(const core::matmul& op);

/// Whether dst takes the exact sums, with at most one row of integers added. Refuses an s32 product of integers that
/// could not be exact.
bool keeps_integers(const core::matmul& op, const gemm_method& method);

/// Refuses a K whose integer sum could overflow. It may be dynamic.
void check_depth(const gemm_method& method, std::int64_t k);

} // namespace primlet::cpu
