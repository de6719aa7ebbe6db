// What GEMM needs to know of its client's tensors.
#pragma once

#include "core/ops/post_ops.hpp"
#include "core/ops/weights.hpp"
#include "cpu/gemm/method.hpp"

namespace primlet::cpu::gemm {

/// For a product without groups along K. Refuses zero points on floats.
operand_types types_of(const core::signature& tensors, const core::post_op_chain& post_ops, primlet_math math);

/// Sets all that `types` say of the weights, and how src is quantised for them. Refuses what no kernel takes.
void describe_weights(const core::weights_operand& weights, std::int64_t quantize_src, operand_types& types);

/// Refuses a K whose integer sum could overflow. It may be dynamic.
void check_depth(const method& how, std::int64_t k);

} // namespace primlet::cpu::gemm
