#include "core/ops/registry.hpp"

#include "core/ops/attention.hpp"
#include "core/ops/cast_transpose.hpp"
#include "core/ops/eltwise.hpp"
#include "core/ops/gather.hpp"
#include "core/ops/masked_select.hpp"
#include "core/ops/matmul.hpp"
#include "core/ops/norm.hpp"
#include "core/ops/quantize.hpp"
#include "core/ops/reduction.hpp"
#include "core/ops/reorder.hpp"
#include "core/ops/rope.hpp"
#include "core/ops/softmax.hpp"

namespace primlet::core {
namespace {

struct entry {
    primlet_op op;
    const char* name;
    std::unique_ptr<const operation> (*make)(request&);
};

/// A class that serves several operations is told which one.
template <class Op, primlet_op... Which>
std::unique_ptr<const operation> make(request& wanted) {
    return std::make_unique<const Op>(wanted, Which...);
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
    entry{PRIMLET_OP_ELTWISE, "eltwise", make<eltwise, PRIMLET_OP_ELTWISE>},
    entry{PRIMLET_OP_BINARY, "binary", make<eltwise, PRIMLET_OP_BINARY>},
    entry{PRIMLET_OP_GATED_ACTIVATION, "gated_activation", make<eltwise, PRIMLET_OP_GATED_ACTIVATION>},
    entry{PRIMLET_OP_LAYER_NORM, "layer_norm", make<norm, PRIMLET_OP_LAYER_NORM>},
    entry{PRIMLET_OP_RMS_NORM, "rms_norm", make<norm, PRIMLET_OP_RMS_NORM>},
    entry{PRIMLET_OP_GATHER, "gather", make<gather>},
    entry{PRIMLET_OP_ROPE, "rope", make<rope>},
    entry{PRIMLET_OP_ATTENTION, "attention", make<attention>},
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
