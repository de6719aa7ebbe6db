// What GEMM needs to know of its client's tensors.
#pragma once

#include "core/ops/post_ops.hpp"
#include "cpu/gemm/method.hpp"

namespace primlet::cpu::gemm {

/// For a product without groups along K. Refuses zero points on floats.
operand_types types_of(const core::signature& tensors, const core::post_op_chain& post_ops, primlet_math math);

/// Refuses a K whose integer sum could overflow. It may be dynamic.
void check_depth(const method& how, std::int64_t k);

} // namespace primlet::cpu::gemm
