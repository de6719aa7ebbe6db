// Which types and quantisations the CPU's matmul takes.
#pragma once

#include "core/ops/matmul.hpp"
#include "cpu/gemm/types.hpp"

namespace primlet::cpu::matmul {

/// Refuses those that it does not. `tensors` are those of one product.
gemm::operand_types checked_types(const core::matmul& op, const core::signature& tensors);
inline gemm::operand_types checked_types(const core::matmul& op) { return checked_types(op, op.parameters()); }

/// Refuses an s32 product of integers that could not be exact.
void check_exactness(const core::matmul& op, const gemm::method& how);

} // namespace primlet::cpu::matmul
