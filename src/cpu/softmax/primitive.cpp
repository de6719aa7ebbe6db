// The softmax driver. It shares the tiles between threads, or the pieces of a few long rows.
#include "cpu/primitive.hpp"

#include "cpu/softmax/worker.hpp"

namespace primlet::cpu::softmax {
namespace {

/// With fewer tiles than this for each task, the tasks share the pieces of each row.
constexpr std::int64_t least_tiles_per_task = 4;

/// This gap keeps one task's prefetches away from the lines that the next is writing.
constexpr std::int64_t gap_elements = 1024;

template <class Real>
void run_softmax(const core::softmax_problem& problem, const passes<Real>& form_passes, const machine& host,
                 const core::call& current) {
    using worker = softmax_worker<Real>;
    executor& workers = stream::workers_of(current.on);
    const double converting = problem.tensors.front()->type == real_type<Real> || problem.backward ? 1 : 1.5;
    const double work_ns = static_cast<double>(problem.tensors.front()->elements()) * 0.1 * sizeof(Real) * converting;
    const int useful = useful_threads(work_ns, workers.threads());
    const int lanes = kernels_for(host.instructions).vector_bytes / static_cast<int>(sizeof(Real));
    const softmax_plan plan{problem, lanes, host, useful};
    // Tasks that share a row cannot hold its exponentials, and compute them twice.
    const bool shares_rows =
        plan.pieces > 1 && useful > 1 && plan.tiles() < (plan.holds_row ? 1 : least_tiles_per_task) * useful;
    const work_split split{work_ns, plan.tiles() * (shares_rows ? plan.pieces : 1), workers.threads()};

    const std::int64_t task_elements = worker::buffers * plan.buffer_elements + gap_elements;
    const std::int64_t statistics_elements =
        plan.pieces == 1 ? 0 : core::round_up(2 * plan.pieces * plan.tile_rows, 16);
    auto* const scratch = reinterpret_cast<Real*>(current.scratch(
        (split.tasks * task_elements + (shares_rows ? plan.tiles() : split.tasks) * statistics_elements) *
        sizeof(Real)));
    if (current.plan != nullptr)
        *current.plan = core::text("tasks=", split.tasks, " lanes=", plan.down_columns ? "across" : "along",
                                   " tile_rows=", plan.tile_rows, " pieces=", plan.pieces, ' ', plan.policy.describe());

    const auto statistics = [&](std::int64_t index) {
        return scratch + split.tasks * task_elements + index * statistics_elements;
    };
    const auto for_each = [&](const work_split& parts, auto action) {
        workers.for_each(parts.tasks, parts.units, [&](const work_item& item) {
            worker own{problem, plan, form_passes, host.instructions, scratch + item.task * task_elements};
            for (auto [index, end] = parts.part(item); index < end; ++index)
                action(own, index, item.task);
            own.finish();
        });
    };
    if (plan.pieces == 1) {
        for_each(split, [](worker& own, std::int64_t index, int /*task*/) { own.run_tile(index); });
    } else if (!shares_rows) {
        for_each(split, [&](worker& own, std::int64_t index, int task) { own.run_pieces(index, statistics(task)); });
    } else {
        for_each(split, [&](worker& own, std::int64_t index, int /*task*/) {
            own.measure_piece(index / plan.pieces, index % plan.pieces, statistics(index / plan.pieces));
        });
        constexpr double merge_ns = 12;
        for_each({static_cast<double>(split.pieces * plan.tile_rows) * merge_ns, plan.tiles(), workers.threads()},
                 [&](worker& own, std::int64_t index, int /*task*/) { own.merge_pieces(index, statistics(index)); });
        for_each(split, [&](worker& own, std::int64_t index, int /*task*/) {
            own.apply_piece(index / plan.pieces, index % plan.pieces, statistics(index / plan.pieces));
        });
    }
}

class primitive final : public core::primitive_for<core::softmax> {
public:
    primitive(operation_ptr described, const machine& host) : primitive_for(std::move(described)), host_(host) {}

    [[nodiscard]] std::string implementation() const override {
        return core::text("pipelined:", host_.instructions.tier_name());
    }

    [[nodiscard]] std::size_t scratch_bound(const core::signature& largest, int threads) const override {
        const core::tensor_desc& input = largest.front().desc;
        const std::int64_t length = input.shape[op().axis()];
        const std::int64_t buffer = softmax_plan::largest_tile(length) + softmax_plan::buffer_margin;
        // Each piece of each row of a few tiles has a max and a sum. The tiles have at most twice the rows that there
        // are.
        const std::int64_t tiles = least_tiles_per_task * threads;
        const std::int64_t rows =
            length <= longest_column ? 0 : std::min(tiles * softmax_plan::most_rows, input.elements() / length * 2);
        const std::int64_t statistics = 2 * rows * core::ceil_div(length, softmax_plan::shortest_piece) + 16 * tiles;
        return (threads * (softmax_worker<float>::buffers * buffer + gap_elements) + statistics) *
               (input.type == PRIMLET_F64 ? 8 : 4);
    }

    void execute(const core::call& current) const override {
        const core::softmax_problem problem = op().problem(current.args);
        if (problem.tensors.front()->empty())
            return;
        const int form = (problem.backward ? 2 : 0) + (problem.algorithm == PRIMLET_SOFTMAX_LOG ? 1 : 0);
        if (problem.tensors.front()->type == PRIMLET_F64)
            run_softmax(problem, kernels_for(host_.instructions).f64[form], host_, current);
        else
            run_softmax(problem, kernels_for(host_.instructions).f32[form], host_, current);
    }

private:
    machine host_;
};

} // namespace
} // namespace primlet::cpu::softmax

namespace primlet::cpu {

std::unique_ptr<core::primitive> make_softmax(operation_ptr op, const machine& host) {
    return std::make_unique<softmax::primitive>(std::move(op), host);
}

} // namespace primlet::cpu
