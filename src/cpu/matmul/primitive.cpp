// matmul, as a client of GEMM: it checks the types, and shares packing between threads.
#include "cpu/primitive.hpp"

#include "cpu/gemm/gemm.hpp"
#include "cpu/matmul/types.hpp"
#include "cpu/runtime/host_memory.hpp"

namespace primlet::cpu::matmul {
namespace {

/// The panels of a batch of weights, as units of work.
struct panel_units {
    panel_units(const gemm::multiplier& gemm, const core::tensor& weights)
        : layout(gemm.layout_of(weights.shape[weights.rank() - 2], weights.shape.back())),
          batch(core::batch_of(weights.shape)), stack(core::stack_of(weights, weights.shape)),
          matrices(core::tensor_desc{{}, batch}.elements()) {}

    /// Calls visit(plain matrix, offset of the packed matrix, panel) for each.
    template <class Visit>
    void for_each(executor& workers, int tasks, Visit visit) const {
        workers.for_each(tasks, layout.bytes() == 0 ? 0 : matrices * layout.panels(), [&](const work_item& item) {
            const std::int64_t matrix = item.unit / layout.panels();
            visit(tile::of(stack, batch, matrix), matrix * layout.bytes(), item.unit % layout.panels());
        });
    }

    gemm::packed_layout layout;
    core::dims batch;
    core::matrix_stack stack;
    std::int64_t matrices;
};

class primitive final : public core::primitive_for<core::matmul> {
public:
    primitive(operation_ptr described, const machine& host)
        : primitive_for(std::move(described)), gemm_(checked_types(op()), host),
          tier_(core::text("cpu:", host.instructions.tier_name(), ':')) {
        const core::tensor_desc& weights = *core::find(op().parameters(), PRIMLET_ARG_WEIGHTS);
        check_exactness(op(), gemm_.how());
        check_depth(gemm_.how(), core::find(op().parameters(), PRIMLET_ARG_SRC)->shape.back());
        check_depth(gemm_.how(), weights.shape[weights.rank() - 2]);
    }

    [[nodiscard]] std::string implementation() const override {
        const core::dims& weights = core::find(op().parameters(), PRIMLET_ARG_WEIGHTS)->shape;
        const auto at_most = [](std::int64_t size) { return size == core::dynamic ? INT64_MAX : size; };
        return gemm_.name(at_most(weights[weights.size() - 2]), at_most(weights.back()));
    }

    [[nodiscard]] std::size_t scratch_bound(const core::signature& largest, int threads) const override {
        const core::dims& src = core::find(largest, PRIMLET_ARG_SRC)->shape;
        const core::dims& weights = core::find(largest, PRIMLET_ARG_WEIGHTS)->shape;
        // Where the weights repeat along a batch axis, it joins the rows, even if only the weights have it.
        const auto size_of = [](const core::dims& shape, int from_end) {
            return from_end <= shape.size() ? std::min<std::int64_t>(shape[shape.size() - from_end], INT32_MAX) : 1;
        };
        std::int64_t rows = size_of(src, 2);
        for (int from_end = 3; from_end <= PRIMLET_MAX_RANK; ++from_end)
            rows =
                std::min<std::int64_t>(rows * std::max(size_of(src, from_end), size_of(weights, from_end)), INT32_MAX);
        return gemm_.scratch_bound({rows, weights.back(), src.back()}) * threads;
    }

    void execute(const core::call& current) const override {
        core::matmul_problem problem = op().problem(current.args);
        if (problem.packed != nullptr)
            check_layout(problem.packed->layout, gemm_.layout_of(problem.k, problem.n));
        check_depth(gemm_.how(), problem.k);
        if (problem.batch_count == 0 || problem.m == 0 || problem.n == 0)
            return;
        if (gemm_.prefers_transposed(problem))
            problem.transpose();

        executor& workers = stream::workers_of(current.on);
        const gemm::strided_rows src{problem.src, problem.batch, problem.k};
        const gemm::plan plan = gemm_.make_plan(problem, src, op().schedule(), workers.threads());
        std::byte* const scratch = current.scratch(plan.scratch_bytes());
        if (current.plan != nullptr)
            *current.plan = plan.describe();
        gemm::run(plan, workers, scratch);
    }

    [[nodiscard]] core::packed_weights pack(core::stream& on, const core::arguments& args) const override {
        const core::tensor& weights = args[PRIMLET_ARG_WEIGHTS];
        const panel_units panels{gemm_, weights};
        const std::size_t bytes = panels.matrices * panels.layout.bytes();
        core::packed_weights packed{weights, core::text(tier_, panels.layout.format->name), bytes,
                                    allocate_host_memory(bytes)};
        executor& workers = stream::workers_of(on);
        panels.for_each(workers, useful_threads(static_cast<double>(bytes) * 0.1, workers.threads()),
                        [&](const tile& plain, std::int64_t offset, std::int64_t panel) {
                            gemm_.pack(panels.layout, plain, panel, packed.data.get() + offset);
                        });
        return packed;
    }

    void unpack(core::stream& on, const core::packed_weights& packed, const core::arguments& args) const override {
        const core::tensor& weights = args[PRIMLET_ARG_WEIGHTS];
        if (weights.empty())
            return;
        const panel_units panels{gemm_, weights};
        executor& workers = stream::workers_of(on);
        // Two panels of nibbles may share a byte, so one task writes them all.
        const int tasks =
            weights.type.bits() == 4 ? 1 : useful_threads(static_cast<double>(packed.bytes) * 0.2, workers.threads());
        panels.for_each(workers, tasks, [&](const tile& plain, std::int64_t offset, std::int64_t panel) {
            gemm_.unpack(panels.layout, packed.data.get() + offset, panel, plain);
        });
    }

private:
    void check_layout(std::string_view given, const gemm::packed_layout& expected) const {
        if (!given.starts_with(tier_) || given.substr(tier_.size()) != expected.format->name)
            core::invalid("weights were packed for ", given, ", expected ", tier_, expected.format->name);
    }

    gemm::multiplier gemm_;
    std::string tier_; ///< A pack records this, and then the name of its format.
};

} // namespace
} // namespace primlet::cpu::matmul

std::unique_ptr<primlet::core::primitive> primlet::cpu::make_matmul(operation_ptr op, const machine& host) {
    return std::make_unique<matmul::primitive>(std::move(op), host);
}
