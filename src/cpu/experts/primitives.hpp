// The two primitives of the family.
#pragma once

#include "cpu/primitive.hpp"

namespace primlet::cpu::experts {

std::unique_ptr<core::primitive> make_grouped(operation_ptr op, const machine& host);
std::unique_ptr<core::primitive> make_fused(operation_ptr op, const machine& host);

} // namespace primlet::cpu::experts
