#include "cpu/experts/primitives.hpp"

std::unique_ptr<primlet::core::primitive> primlet::cpu::make_experts(operation_ptr op, const machine& host) {
    const auto make = op->id() == PRIMLET_OP_EXPERTS ? experts::make_fused : experts::make_grouped;
    return make(std::move(op), host);
}
