#include "core/ops/registry.hpp"

#include "core/ops/cast_transpose.hpp"
#include "core/ops/masked_select.hpp"
#include "core/ops/matmul.hpp"
#include "core/ops/quantize.hpp"
#include "core/ops/reduction.hpp"
#include "core/ops/reorder.hpp"
#include "core/ops/softmax.hpp"

namespace primlet::core {
namespace {

struct entry {
    primlet_op op;
    const char* name;
    std::unique_ptr<const operation> (*make)(request&);
};

template <class Op>
std::unique_ptr<const operation> make(request& wanted) {
    return std::make_unique<const Op>(wanted);
}

constexpr std::array entries{
    entry{PRIMLET_OP_MATMUL, "matmul", make<matmul>},
    entry{PRIMLET_OP_MASKED_SELECT, "masked_select", make<masked_select>},
    entry{PRIMLET_OP_REDUCTION, "reduction", make<reduction>},
    entry{PRIMLET_OP_SOFTMAX, "softmax", make<softmax>},
    entry{PRIMLET_OP_SOFTMAX_BACKWARD, "softmax_backward", make<softmax_backward>},
    entry{PRIMLET_OP_CAST_TRANSPOSE, "cast_transpose", make<cast_transpose>},
    entry{PRIMLET_OP_REORDER, "reorder", make<reorder>},
    entry{PRIMLET_OP_QUANTIZE, "quantize", make<quantize>},
};

const entry* find_entry(primlet_op op) {
    const auto* found = std::ranges::find(entries, op, &entry::op);
    return found != entries.end() ? found : nullptr;
}

} // namespace

const char* operation_name(primlet_op op) {
    const entry* found = find_entry(op);
    return found != nullptr ? found->name : nullptr;
}

std::unique_ptr<const operation> make_operation(const primlet_op_desc& desc) {
    const entry* found = find_entry(desc.op);
    if (found == nullptr)
        invalid("op is ", desc.op, ", expected a primlet_op");
    request wanted{desc};
    std::unique_ptr<const operation> result = found->make(wanted);
    wanted.refuse_leftovers();
    return result;
}

} // namespace primlet::core
