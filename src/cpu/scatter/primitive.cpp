#include "cpu/primitive.hpp"

std::unique_ptr<primlet::core::primitive> primlet::cpu::make_scatter(operation_ptr, const machine&) { return {}; }
