// The single-threaded block multiply.
#pragma once

#include "cpu/matmul/operands.hpp"
#include "cpu/matmul/workspace.hpp"

namespace primlet::cpu {

/// Computes one block of dst, over all of K.
void multiply_block(const block_setup& setup, const gemm_operands& operands, const block_place& block);

} // namespace primlet::cpu
