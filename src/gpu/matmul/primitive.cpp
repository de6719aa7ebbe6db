#include "gpu/primitive.hpp"

#include "core/ops/matmul.hpp"
#include "gpu/matmul/dense.hpp"
#include "gpu/weights/packer.hpp"
#include "gpu/weights/product.hpp"

namespace primlet::gpu {
namespace {

bool has_integer_weights(const core::matmul& op) { return op.weights().tensor().desc.type.is_code(); }

void check_types(const core::matmul& op) {
    if (has_integer_weights(op))
        return check_few_rows_types(op);
    for (const core::parameter& each : op.parameters()) {
        const core::data_type type = each.desc.type;
        const bool is_multiplied = each.id == PRIMLET_ARG_SRC || each.id == PRIMLET_ARG_WEIGHTS;
        if (!type.computes_in_f32() && !(is_multiplied && type.is_fp8()))
            core::unsupported(core::slot{each.id}, " is ", type, ", expected f32, f16",
                              is_multiplied ? ", bf16 or FP8" : " or bf16", " on a GPU");
    }
    if (op.src_group() != 0 || op.weights().group() != 0)
        core::unsupported("the scales of a float input vary along K, expected one for each tensor, row of src or "
                          "column of the weights on a GPU");
}

/// The epilogue steps through scales one row or column at a time.
void check_groups(const core::matmul_problem& problem, bool has_integer_weights) {
    const core::quantized_stack& src = problem.src_values;
    const core::quantized_stack& weights = problem.weights_values;
    if ((src.group_rows > 1 && src.scales.row_stride != 0) ||
        (!has_integer_weights && weights.group_columns > 1 && weights.scales.column_stride != 0))
        core::unsupported("the scales of a float input are in groups, expected one for each tensor, row of src or "
                          "column of the weights on a GPU");
}

class matmul final : public packing_primitive<core::matmul> {
public:
    matmul(operation_ptr described, const machine& device, const dense_matmul& dense, const char* name)
        : packing_primitive(std::move(described), device, name), dense_(dense) {
        if (has_integer_weights(op()))
            integers_.emplace(op(), device);
    }

    [[nodiscard]] std::size_t scratch_bound(const core::signature& largest, int /*threads*/) const override {
        return integers_ ? integers_->scratch_bound(core::find(largest, PRIMLET_ARG_SRC)->shape.back())
                         : dense_matmul::scratch_bytes;
    }

private:
    [[nodiscard]] const core::weights_operand& weights_in(primlet_slot /*slot*/) const override {
        return op().weights();
    }

    void enqueue(const core::call& current, native_stream queue) const override {
        const core::tensor& dst = current.args[PRIMLET_ARG_DST];
        core::matmul_problem problem = op().problem(current.args);
        packer_of(PRIMLET_ARG_WEIGHTS).bind(current, dst.shape, problem);
        check_groups(problem, integers_.has_value());
        problem.fold_batches();
        if (dst.empty())
            return;
        if (integers_)
            integers_->enqueue(problem, current, queue);
        else if (!enqueue_if_few_rows(problem, op().math(), device(), queue, current.plan))
            dense_.enqueue(problem, queue, current.scratch(dense_matmul::scratch_bytes), current.plan);
    }

    dense_matmul dense_;
    std::optional<integer_product> integers_;
};

} // namespace

std::unique_ptr<core::primitive> make_matmul(operation_ptr op, const machine& device) {
    const auto& described = static_cast<const core::matmul&>(*op);
    check_types(described);
    const dense_matmul dense{device, described.math()};
    const char* const name = has_integer_weights(described) ? "few_rows" : dense.name();
    return std::make_unique<matmul>(std::move(op), device, dense, name);
}

} // namespace primlet::gpu
