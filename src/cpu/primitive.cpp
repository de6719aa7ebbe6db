#include "cpu/primitive.hpp"

namespace primlet::cpu {

std::unique_ptr<core::primitive> make_primitive(operation_ptr op, const machine& host) {
    switch (op->id()) {
#define PRIMLET_CASE(constant, name, family)                                                                           \
    case constant: return make_##family(std::move(op), host);
        PRIMLET_FOR_EACH_OP(PRIMLET_CASE)
#undef PRIMLET_CASE
    default: core::unsupported("the cpu engine does not have this operation");
    }
}

} // namespace primlet::cpu
