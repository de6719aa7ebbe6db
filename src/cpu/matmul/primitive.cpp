// The matmul driver: plans a call, and hands its blocks to the threads.
#include "cpu/primitive.hpp"
#include "cpu/matmul/plan.hpp"
#include "cpu/runtime/host_memory.hpp"

namespace primlet::cpu {
namespace {

template <class T>
strided_matrix<T> matrix_at(const core::matrix_stack& stack, const core::dims& batch, std::int64_t index) {
    return {reinterpret_cast<T*>(stack.data) + stack.offset(batch, index), stack.row_stride, stack.column_stride};
}

class matmul final : public core::primitive_for<core::matmul> {
public:
    matmul(operation_ptr described, const machine& host)
        : primitive_for(std::move(described)), host_(host), kernels_(gemm_f32_for(host.instructions)),
          layout_name_(core::text("cpu:", host.instructions.tier_name())) {
        for (const core::parameter& tensor : op().parameters())
            if (tensor.id >= PRIMLET_ARG_SCALES)
                core::unsupported(core::slot{tensor.id}, " are given, expected none on the cpu engine");
            else if (tensor.desc.type != PRIMLET_F32)
                core::unsupported(core::slot{tensor.id}, " is ", tensor.desc.type, ", expected f32");
    }

    [[nodiscard]] std::string implementation() const override {
        return core::text("gemm_f32:", host_.instructions.tier_name());
    }

    [[nodiscard]] std::size_t scratch_bound(const core::signature& largest, int threads) const override {
        const core::dims& src = core::find(largest, PRIMLET_ARG_SRC)->shape;
        const core::dims& weights = core::find(largest, PRIMLET_ARG_WEIGHTS)->shape;
        const std::int64_t rows = core::tensor_desc{{}, {src.begin(), src.size() - 1}}.elements();
        return gemm_scratch_bound(rows, weights.back(), src.back()) * threads;
    }

    void execute(const core::call& current) const override {
        core::matmul_problem problem = op().problem(current.args);
        if (problem.packed != nullptr && problem.packed->layout != layout_name_)
            core::invalid("weights were packed for ", problem.packed->layout, ", expected ", layout_name_);
        if (problem.batch_count == 0 || problem.m == 0 || problem.n == 0)
            return;

        // Transposed weights under very few rows are read in place, as the long side of dot products.
        if (problem.packed == nullptr && problem.weights.row_stride == 1 && problem.n > kernels_.max_dot_columns &&
            weights_layout{kernels_, problem.k, problem.m}.as_dots)
            problem.transpose();

        executor& workers = stream::workers_of(current.on);
        const gemm_plan plan = plan_gemm(shape_of(problem), op().schedule(), host_.layout, workers.threads());
        const std::size_t task_bytes = plan.scratch_per_task();
        std::byte* const scratch = current.scratch(task_bytes * plan.tasks);
        if (current.plan != nullptr)
            *current.plan = plan.describe();

        workers.for_each(plan.tasks, plan.units(), [&](const work_item& work) {
            multiply(problem, plan, work, reinterpret_cast<float*>(scratch + work.task * task_bytes));
        });
    }

    [[nodiscard]] core::packed_weights pack(core::stream& on, const core::arguments& args) const override {
        const core::tensor& weights = args[PRIMLET_ARG_WEIGHTS];
        const weights_layout layout{kernels_, weights.shape[weights.rank() - 2], weights.shape.back()};
        const core::dims batch = core::batch_of(weights.shape);
        const std::int64_t matrices = weights.empty() ? 0 : core::tensor_desc{{}, batch}.elements();
        const std::size_t bytes = matrices * layout.floats() * sizeof(float);
        core::packed_weights packed{weights, layout_name_, bytes, allocate_host_memory(bytes)};

        const core::matrix_stack stack = core::stack_of(weights, weights.shape);
        executor& workers = stream::workers_of(on);
        const int tasks = useful_threads(static_cast<double>(bytes) * 0.1, workers.threads());
        workers.for_each(tasks, matrices * layout.panels(), [&](const work_item& work) {
            const std::int64_t matrix = work.unit / layout.panels();
            pack_panel(kernels_, layout, matrix_at<const float>(stack, batch, matrix), work.unit % layout.panels(),
                       reinterpret_cast<float*>(packed.data.get()) + matrix * layout.floats());
        });
        return packed;
    }

private:
    [[nodiscard]] gemm_shape shape_of(const core::matmul_problem& problem) const {
        return {.batch = problem.batch_count,
                .m = problem.m,
                .weights = {kernels_, problem.k, problem.n},
                .tile_rows = kernels_.tallest_tile[kernels_.panel_vectors],
                .src_dense_along_k = problem.src.column_stride == 1 || problem.k <= 1,
                .packed = problem.packed != nullptr,
                .weights_row_stride = problem.weights.row_stride,
                .weights_column_stride = problem.weights.column_stride};
    }

    void multiply(const core::matmul_problem& problem, const gemm_plan& plan, const work_item& work,
                  float* workspace) const {
        const gemm_block block = plan.block(work.unit);
        if (block.empty())
            return;
        const gemm_block before =
            plan.sizes.copy_src && work.previous_unit >= 0 ? plan.block(work.previous_unit) : gemm_block{};
        std::array<epilogue_step, PRIMLET_MAX_POST_OPS + 1> steps;
        for (int index = 0; index < problem.steps.size(); ++index)
            steps[index] = {problem.steps[index].op,
                            matrix_at<const float>(problem.steps[index].operand, problem.batch, block.matrix)};

        gemm_operands operands{.src = matrix_at<const float>(problem.src, problem.batch, block.matrix),
                               .weights = {},
                               .packed = nullptr,
                               .dst = matrix_at<float>(problem.dst, problem.batch, block.matrix),
                               .steps = {steps.data(), static_cast<std::size_t>(problem.steps.size())},
                               .same_rows_as_before = !before.empty() && before.matrix == block.matrix &&
                                                      before.rows.begin == block.rows.begin};
        if (problem.packed != nullptr)
            operands.packed = reinterpret_cast<const float*>(problem.packed->data.get()) +
                              problem.weights.offset(problem.batch, block.matrix) * plan.shape.weights.floats();
        else
            operands.weights = matrix_at<const float>(problem.weights, problem.batch, block.matrix);
        multiply_block(kernels_, plan.shape.weights, plan.sizes, operands, block.rows, block.columns, workspace);
    }

    machine host_;
    const gemm_kernels& kernels_;
    std::string layout_name_;
};

} // namespace

std::unique_ptr<core::primitive> make_matmul(operation_ptr op, const machine& host) {
    return std::make_unique<matmul>(std::move(op), host);
}

} // namespace primlet::cpu
