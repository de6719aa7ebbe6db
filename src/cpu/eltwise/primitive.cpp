// The driver of eltwise, binary and gated_activation. It cuts the tensors into boxes, and shares those between threads.
#include "cpu/primitive.hpp"

#include "cpu/eltwise/box_walk.hpp"

namespace primlet::cpu::eltwise {
namespace {

/// The time for one element on one core, with 256-bit vectors.
double element_ns(primlet_function function) {
    switch (function) {
    case PRIMLET_GELU_ERF:
    case PRIMLET_GELU_TANH:
    case PRIMLET_SWISH:
    case PRIMLET_TANH:
    case PRIMLET_LOGISTIC:
    case PRIMLET_MISH:
    case PRIMLET_ELU:
    case PRIMLET_SOFTPLUS:
    case PRIMLET_EXP:
    case PRIMLET_LOG: return 0.35;
    case PRIMLET_SQRT:
    case PRIMLET_DIV: return 0.2;
    default: return 0.12;
    }
}

memory_use memory_use_of(const core::eltwise_problem& problem) {
    const auto& [x, y, dst] = problem.tensors;
    return {.bytes = x->bytes() + (problem.has_y ? y->bytes() : 0) + dst->bytes(),
            .in_place = dst->data == x->data || dst->data == y->data};
}

class primitive final : public core::primitive_for<core::eltwise> {
public:
    primitive(operation_ptr described, const machine& host) : primitive_for(std::move(described)), host_(host) {}

    [[nodiscard]] std::string implementation() const override {
        return core::text("map:", host_.instructions.tier_name());
    }

    [[nodiscard]] std::size_t scratch_bound(const core::signature& /*largest*/, int /*threads*/) const override {
        return 0;
    }

    void execute(const core::call& current) const override {
        const core::eltwise_problem problem = op().problem(current.args);
        const core::tensor* const dst = problem.tensors.back();
        if (dst->empty())
            return;
        executor& workers = stream::workers_of(current.on);
        const double work_ns = static_cast<double>(dst->elements()) * element_ns(problem.function.function);
        const box_walk walk{problem, useful_threads(work_ns, workers.threads())};
        const work_split split{work_ns, walk.boxes(), workers.threads()};
        const memory_policy policy{host_, workers.threads(), memory_use_of(problem)};
        if (current.plan != nullptr)
            *current.plan = core::text("tasks=", split.tasks, ' ', walk.describe(), ' ', policy.describe());
        workers.for_each(split.tasks, split.units, [&](const work_item& item) {
            tile_mapper mapper{host_.instructions, problem.function, problem.has_y, policy};
            walk.map(split.part(item), mapper);
            if (policy.non_temporal)
                tile_mover{host_.instructions}.finish_streaming();
        });
    }

private:
    machine host_;
};

} // namespace
} // namespace primlet::cpu::eltwise

namespace primlet::cpu {

std::unique_ptr<core::primitive> make_eltwise(operation_ptr op, const machine& host) {
    return std::make_unique<eltwise::primitive>(std::move(op), host);
}

} // namespace primlet::cpu
