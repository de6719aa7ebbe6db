#include "core/ops/registry.hpp"

namespace primlet::core {
namespace {

auto* taker_of(primlet_op op) {
    switch (op) {
#define PRIMLET_CASE(constant, name, family)                                                                           \
    case constant: return take_##name;
        PRIMLET_FOR_EACH_OP(PRIMLET_CASE)
#undef PRIMLET_CASE
    default: invalid("op is ", op, ", expected a primlet_op");
    }
}

} // namespace

const char* operation_name(primlet_op op) {
    const names::entry* const found = names::find(names::operations, op);
    return found != nullptr ? found->name.data() : nullptr;
}

std::unique_ptr<const operation> make_operation(const primlet_op_desc& desc) {
    auto* const take = taker_of(desc.op);
    request wanted{desc};
    std::unique_ptr<operation> result = take(wanted);
    result->keep(wanted.finish());
    return result;
}

} // namespace primlet::core
