// The matmul driver: plans a call, and hands its blocks to the threads.
#include "cpu/primitive.hpp"
#include "cpu/matmul/block.hpp"
#include "cpu/matmul/cost.hpp"
#include "cpu/matmul/types.hpp"
#include "cpu/runtime/host_memory.hpp"

namespace primlet::cpu {
namespace {

/// For what another core has just written, whose lines would otherwise be missed one after another.
template <class T>
void fetch_at_once(const T& object) {
    for (std::size_t offset = 0; offset < sizeof object; offset += 64)
        __builtin_prefetch(reinterpret_cast<const char*>(&object) + offset);
}

bool changes_along_batch(const core::matmul_step& step) {
    return reads_operand(step.op) && step.operand.batch_strides.back() != 0;
}

class matmul final : public core::primitive_for<core::matmul> {
public:
    matmul(operation_ptr described, const machine& host)
        : primitive_for(std::move(described)), host_(host), mover_(host.instructions),
          method_(checked_types(op()), host.instructions), keeps_integers_(keeps_integers(op(), method_)),
          layout_name_(core::text("cpu:", host.instructions.tier_name())) {
        const core::tensor_desc& weights = *core::find(op().parameters(), PRIMLET_ARG_WEIGHTS);
        check_depth(method_, core::find(op().parameters(), PRIMLET_ARG_SRC)->shape.back());
        check_depth(method_, weights.shape[weights.rank() - 2]);
    }

    [[nodiscard]] std::string implementation() const override {
        return core::text("gemm_", method_.name, ':', method_.instructions);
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
        return gemm_scratch_bound(method_, rows, weights.back(), src.back()) * threads;
    }

    void execute(const core::call& current) const override {
        core::matmul_problem problem = op().problem(current.args);
        if (problem.packed != nullptr && problem.packed->layout != layout_name_)
            core::invalid("weights were packed for ", problem.packed->layout, ", expected ", layout_name_);
        check_depth(method_, problem.k);
        if (problem.batch_count == 0 || problem.m == 0 || problem.n == 0)
            return;

        // Transposed weights under very few rows are read in place, as the long side of dot products.
        if (method_.types.is_plain_f32 && problem.packed == nullptr && problem.weights.row_stride == 1 &&
            problem.n > method_.dots->most_columns && weights_layout{method_, problem.k, problem.m}.as_dots)
            problem.transpose();

        executor& workers = stream::workers_of(current.on);
        const gemm_plan plan = plan_gemm(shape_of(problem), op().schedule(), host_.layout, workers.threads());
        std::byte* const scratch = current.scratch(plan.scratch_per_task() * plan.tasks + plan.shared_scratch());
        if (current.plan != nullptr)
            *current.plan = plan.describe();

        workers.for_each(plan.tasks, plan.units(),
                         [&](const work_item& work) { multiply(problem, plan, work, scratch); });
        if (plan.sizes.shares_depth)
            join(problem, plan, workers, scratch);
    }

    [[nodiscard]] core::packed_weights pack(core::stream& on, const core::arguments& args) const override {
        const core::tensor& weights = args[PRIMLET_ARG_WEIGHTS];
        const weights_layout layout{method_, weights.shape[weights.rank() - 2], weights.shape.back()};
        const core::dims batch = core::batch_of(weights.shape);
        const std::int64_t matrices = core::tensor_desc{{}, batch}.elements();
        const std::size_t bytes = matrices * layout.bytes();
        core::packed_weights packed{weights, layout_name_, bytes, allocate_host_memory(bytes)};

        const core::matrix_stack stack = core::stack_of(weights, weights.shape);
        executor& workers = stream::workers_of(on);
        const int tasks = useful_threads(static_cast<double>(bytes) * 0.1, workers.threads());
        workers.for_each(tasks, bytes == 0 ? 0 : matrices * layout.panels(), [&](const work_item& work) {
            const std::int64_t matrix = work.unit / layout.panels();
            const std::int64_t panel = work.unit % layout.panels();
            std::byte* const to = packed.data.get() + matrix * layout.bytes();
            auto* const sums = reinterpret_cast<std::int32_t*>(layout.has_sums ? to + layout.sums_offset() : nullptr);
            if (sums != nullptr)
                std::fill_n(sums + panel * layout.panel_width, layout.width_at(panel * layout.panel_width), 0);
            pack_panels(method_, mover_, layout, tile::of(stack, batch, matrix), {panel, panel + 1}, to, sums);
        });
        return packed;
    }

    void unpack(core::stream& on, const core::packed_weights& packed, const core::arguments& args) const override {
        const core::tensor& weights = args[PRIMLET_ARG_WEIGHTS];
        if (weights.empty())
            return;
        const weights_layout layout{method_, weights.shape[weights.rank() - 2], weights.shape.back()};
        const core::dims batch = core::batch_of(weights.shape);
        const core::matrix_stack stack = core::stack_of(weights, weights.shape);
        executor& workers = stream::workers_of(on);
        // Two panels of nibbles may share a byte, so one task writes them all.
        const int tasks =
            weights.type.bits() == 4 ? 1 : useful_threads(static_cast<double>(packed.bytes) * 0.2, workers.threads());
        workers.for_each(tasks, core::tensor_desc{{}, batch}.elements() * layout.panels(), [&](const work_item& work) {
            const std::int64_t matrix = work.unit / layout.panels();
            unpack_panel(method_, mover_, layout, packed.data.get() + matrix * layout.bytes(),
                         work.unit % layout.panels(), tile::of(stack, batch, matrix));
        });
    }

private:
    [[nodiscard]] gemm_shape shape_of(const core::matmul_problem& problem) const {
        const core::matrix_stack& src = problem.src;
        return {.method = method_,
                .batch = problem.batch_count,
                .m = problem.m,
                .weights = {method_, problem.k, problem.n},
                .src_dense_along_k = src.column_stride == 1 || problem.k <= 1,
                .src_in_whole_lines =
                    (reinterpret_cast<std::uintptr_t>(src.data) | src.row_stride * src.type.bytes()) % 64 == 0,
                .src_row_stride = src.row_stride,
                .packed = problem.packed != nullptr,
                .weights_row_stride = problem.weights.row_stride,
                .weights_column_stride = problem.weights.column_stride,
                .dst_bytes = problem.dst.type.bytes(),
                .has_series = !problem.batch.empty() && std::ranges::none_of(problem.steps, changes_along_batch)};
    }

    using step_array = std::array<epilogue_step, core::matmul_problem::most_steps>;

    [[nodiscard]] gemm_operands operands_of(const core::matmul_problem& problem, const gemm_plan& plan,
                                            std::int64_t matrix, step_array& steps) const {
        const auto own = [&](const core::matrix_stack& stack) { return tile::of(stack, problem.batch, matrix); };
        const auto grid = [&](const core::quantized_stack& values, const core::matrix_stack& stack) {
            return stack.data != nullptr ? value_grid{own(stack), values.group_rows, values.group_columns}
                                         : value_grid{};
        };
        for (int index = 0; index < problem.steps.size(); ++index)
            steps[index] = {problem.steps[index].op, own(problem.steps[index].operand)};
        const bool is_packed = problem.packed != nullptr;
        return {.src = own(problem.src),
                .weights = is_packed ? tile{} : own(problem.weights),
                .packed = is_packed ? problem.packed->data.get() +
                                          problem.weights.offset(problem.batch, matrix) * plan.shape.weights.bytes()
                                    : nullptr,
                .dst = own(problem.dst),
                .steps = {steps.data(), static_cast<std::size_t>(problem.steps.size())},
                .src_scales = grid(problem.src_values, problem.src_values.scales),
                .src_zero_points = grid(problem.src_values, problem.src_values.zero_points),
                .weights_scales = grid(problem.weights_values, problem.weights_values.scales),
                .weights_zero_points = grid(problem.weights_values, problem.weights_values.zero_points),
                .starts_with_bias =
                    !problem.steps.empty() && steps[0].op.function == PRIMLET_ADD && steps[0].operand.row_stride == 0,
                .keeps_integers = keeps_integers_,
                .same_rows_as_before = false};
    }

    [[nodiscard]] block_setup setup_of(const gemm_plan& plan) const {
        return {method_, mover_, plan.shape.weights, plan.sizes, plan.places};
    }

    /// Those of the first stretch. They follow the tasks' own scratch.
    static float* shared_sums(const gemm_plan& plan, std::byte* scratch, std::int64_t matrix) {
        return reinterpret_cast<float*>(scratch + plan.scratch_per_task() * plan.tasks) +
               plan.stretch_floats() / plan.shape.batch * matrix;
    }

    void multiply(const core::matmul_problem& problem, const gemm_plan& plan, const work_item& work,
                  std::byte* scratch) const {
        if (work.task > 0 && work.previous_unit < 0) {
            fetch_at_once(plan);
            fetch_at_once(problem);
        }
        const gemm_block block = plan.block(work.unit);
        if (block.empty())
            return;
        const block_place place{block.rows, block.columns, scratch + work.task * plan.scratch_per_task()};
        if (block.matrices > 1)
            return multiply_several(problem, plan, {block.matrix, block.matrix + block.matrices}, place);
        step_array steps;
        gemm_operands operands = operands_of(problem, plan, block.matrix, steps);
        if (plan.sizes.shares_depth) {
            const std::int64_t stretch = work.unit / plan.blocks();
            return multiply_stretch(setup_of(plan), operands, place, stretch,
                                    shared_sums(plan, scratch, block.matrix) + stretch * plan.stretch_floats());
        }
        if (work.previous_unit >= 0 && (plan.sizes.copy_src || !method_.types.is_plain_f32)) {
            const gemm_block before = plan.block(work.previous_unit);
            operands.same_rows_as_before =
                !before.empty() && before.matrix == block.matrix && before.rows.begin == block.rows.begin;
        }
        multiply_block(setup_of(plan), operands, place);
    }

    /// A series ends where the last batch axis does.
    void multiply_several(const core::matmul_problem& problem, const gemm_plan& plan, core::range matrices,
                          const block_place& place) const {
        const std::int64_t weights_unit = problem.packed != nullptr ? plan.shape.weights.bytes() : word_bytes;
        matrix_series series{0, problem.src.batch_strides.back() * word_bytes,
                             problem.weights.batch_strides.back() * weights_unit,
                             problem.dst.batch_strides.back() * problem.dst.type.bytes()};
        for (std::int64_t first = matrices.begin; first < matrices.end; first += series.count) {
            series.count = std::min(matrices.end - first, problem.batch.back() - first % problem.batch.back());
            step_array steps;
            multiply_series(setup_of(plan), operands_of(problem, plan, first, steps), place, series);
        }
    }

    /// Makes dst from the sums of the stretches, a tile at a time.
    void join(const core::matmul_problem& problem, const gemm_plan& plan, executor& workers, std::byte* scratch) const {
        const std::int64_t height = std::min<std::int64_t>(plan.sizes.mc, 4);
        const std::int64_t down = core::ceil_div(problem.m, height);
        const std::int64_t across = plan.strips();
        const work_split split{gemm_cost{plan, host_.layout}.join_ns(), problem.batch_count * down * across,
                               plan.tasks};
        workers.for_each(split.tasks, split.units, [&](const work_item& work) {
            const core::range pieces = split.part(work);
            for (std::int64_t piece = pieces.begin; piece < pieces.end; ++piece) {
                const std::int64_t matrix = piece / across / down;
                const std::int64_t row = piece / across % down * height;
                const std::int64_t column = piece % across * plan.strip_width;
                step_array steps;
                join_stretches(setup_of(plan), operands_of(problem, plan, matrix, steps),
                               {{row, std::min(row + height, problem.m)},
                                {column, std::min(column + plan.strip_width, problem.n)},
                                scratch + work.task * plan.scratch_per_task()},
                               shared_sums(plan, scratch, matrix), plan.stretch_floats());
            }
        });
    }

    machine host_;
    tile_mover mover_;
    gemm_method method_;
    bool keeps_integers_;
    std::string layout_name_;
};

} // namespace

std::unique_ptr<core::primitive> make_matmul(operation_ptr op, const machine& host) {
    return std::make_unique<matmul>(std::move(op), host);
}

} // namespace primlet::cpu
