// The reduction driver. It shares the tiles between threads, or the subtrees of a few tiles.
#include "cpu/primitive.hpp"

#include "cpu/reduction/reduce.hpp"
#include "cpu/reduction/tile_task.hpp"

#include <limits>

namespace primlet::cpu::reduction {
namespace {

template <class Real>
void reduce_as(const core::reduction_problem& problem, const machine& host, const core::call& current) {
    const isa& set = host.instructions;
    executor& workers = stream::workers_of(current.on);
    const primlet_type read_as = std::is_same_v<Real, double> ? PRIMLET_F64 : problem.src_type.id;
    const reduction_plan plan{problem, kernels_for(set).by_algorithm[problem.algorithm][read_as].longest_row, host,
                              workers.threads()};
    const std::int64_t subtrees = plan.subtrees();
    const work_split split{plan.work_ns, plan.tiles() * subtrees, workers.threads()};

    const std::int64_t partial_bytes = tile_task<Real>::partial_bytes(problem, plan);
    const std::int64_t task_bytes = sizeof(reduction_workspace<Real>) + stack_depth(plan.leaves) * partial_bytes;
    std::byte* const scratch =
        current.scratch(split.tasks * task_bytes + (subtrees > 1 ? split.pieces * partial_bytes : 0));
    if (current.plan != nullptr)
        *current.plan = core::text("tasks=", split.tasks, ' ', plan.describe());

    const auto partial_of = [&](std::int64_t piece) {
        return scratch + split.tasks * task_bytes + piece * partial_bytes;
    };
    const auto task_for = [&](int task, std::int64_t index) {
        return tile_task<Real>{problem, plan, set, index, scratch + task * task_bytes};
    };
    std::atomic<bool> left_range{false};
    workers.for_each(split.tasks, split.units, [&](const work_item& item) {
        const core::range own = split.part(item);
        for (std::int64_t piece = own.begin; piece < own.end; ++piece)
            if (subtrees == 1)
                task_for(item.task, piece).reduce_whole();
            else if (task_for(item.task, piece / subtrees).reduce_subtree(piece % subtrees, partial_of(piece)))
                left_range = true;
    });
    if (subtrees == 1)
        return;
    const int finishers = useful_threads(static_cast<double>(split.pieces * partial_bytes) * 0.05, split.tasks);
    workers.for_each(finishers, plan.tiles(), [&](const work_item& item) {
        task_for(item.task, item.unit).join_subtrees(partial_of(item.unit * subtrees), left_range);
    });
}

/// Gives each output the result for no elements.
void fill_outputs(const core::reduction_problem& problem, const isa& set, executor& workers) {
    constexpr double infinity = std::numeric_limits<double>::infinity();
    static constexpr std::array results{
        0.0, 0.0, std::numeric_limits<double>::quiet_NaN(), -infinity, infinity, 1.0, 0.0, 0.0, 0.0};
    double value = results[problem.algorithm];
    core::shared_axes<2> rows = problem.kept;
    const core::shared_axis<2> row = rows.take_long_enough(INT64_MAX);
    workers.for_each(1, rows.elements(), [&](const work_item& item) {
        const tile to = tile{problem.dst, problem.dst_type, 0, row.strides[1]}.moved(rows.offsets(item.unit)[1]);
        tile_mover{set}.move({reinterpret_cast<std::byte*>(&value), real_type<double>, 0, 0}, to, {1, row.size});
    });
}

class primitive final : public core::primitive_for<core::reduction> {
public:
    primitive(operation_ptr described, const machine& host) : primitive_for(std::move(described)), host_(host) {}

    [[nodiscard]] std::string implementation() const override {
        return core::text("pairwise:", host_.instructions.tier_name());
    }

    [[nodiscard]] std::size_t scratch_bound(const core::signature& largest, int threads) const override {
        const core::tensor_desc& src = *core::find(largest, PRIMLET_ARG_SRC);
        const core::data_type dst = core::find(largest, PRIMLET_ARG_DST)->type;
        return reduction::scratch_bound(src, dst, op().algorithm(), threads);
    }

    void execute(const core::call& current) const override { reduce(op().problem(current.args), host_, current); }

private:
    machine host_;
};

} // namespace

void reduce(const core::reduction_problem& problem, const machine& host, const core::call& current) {
    if (problem.kept.elements() == 0)
        return;
    if (problem.reduced.elements() == 0)
        fill_outputs(problem, host.instructions, stream::workers_of(current.on));
    else if (problem.src_type == PRIMLET_F64 || problem.dst_type == PRIMLET_F64)
        reduce_as<double>(problem, host, current);
    else
        reduce_as<float>(problem, host, current);
}

std::size_t scratch_bound(const core::tensor_desc& src, core::data_type dst, primlet_reduction algorithm, int threads) {
    const std::int64_t real_bytes = src.type == PRIMLET_F64 || dst == PRIMLET_F64 ? 8 : 4;
    const std::int64_t partial_bytes =
        partial_results<float>::padded(std::min(src.elements(), reduction_plan::widest_tile)) *
        (real_bytes + (has_indices(algorithm) ? 8 : 0));
    // A narrower tile may have more leaves, but its stack deepens more slowly than it narrows.
    const std::int64_t partials = stack_depth(4 * core::ceil_div(src.elements(), reduction_plan::widest_tile)) +
                                  (threads > 1 ? reduction_plan::most_subtrees_per_thread : 0);
    return threads * (sizeof(reduction_workspace<float>) / 4 * real_bytes + partials * partial_bytes);
}

} // namespace primlet::cpu::reduction

namespace primlet::cpu {

std::unique_ptr<core::primitive> make_reduction(operation_ptr op, const machine& host) {
    return std::make_unique<reduction::primitive>(std::move(op), host);
}

} // namespace primlet::cpu
