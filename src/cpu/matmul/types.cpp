#include "cpu/matmul/types.hpp"

namespace primlet::cpu::matmul {
namespace {

using core::data_type;

void check_type(const core::parameter& tensor) {
    const data_type type = tensor.desc.type;
    const bool is_common = type.computes_in_f32() || type.is_fp8() || type == PRIMLET_S8 || type == PRIMLET_U8;
    const char* const other = tensor.id == PRIMLET_ARG_SRC       ? ""
                              : tensor.id == PRIMLET_ARG_WEIGHTS ? ", a block type, s4, u4"
                                                                 : ", s32";
    const bool is_other = tensor.id == PRIMLET_ARG_WEIGHTS ? type.is_code() || type.has_blocks()
                                                           : tensor.id != PRIMLET_ARG_SRC && type == PRIMLET_S32;
    if (!is_common && !is_other && tensor.id < PRIMLET_ARG_SCALES)
        core::unsupported(core::slot{tensor.id}, " is ", type, ", expected f32, bf16, f16, an FP8 type", other,
                          ", s8 or u8");
}

} // namespace

gemm::operand_types checked_types(const core::matmul& op, const core::signature& tensors) {
    std::ranges::for_each(tensors, check_type);
    gemm::operand_types types = gemm::types_of(tensors, op.post_ops(), op.math());
    types.src_group = op.src_group();
    gemm::describe_weights(op.weights(), op.quantize_src(), types);
    return types;
}

void check_exactness(const core::matmul& op, const gemm::method& how) {
    const primlet_slot dst_zero_points = PRIMLET_ARG_ZERO_POINTS + primlet_slot{PRIMLET_ARG_DST};
    if (how.types.all_integers && !how.is_exact() && core::find(op.parameters(), dst_zero_points) == nullptr)
        core::unsupported("dst is s32 and the weights are ", how.types.weights,
                          ", expected weights of 8 bits and no groups along K for an exact sum");
}

} // namespace primlet::cpu::matmul
