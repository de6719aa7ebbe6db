#include "core/ops/matmul_problem.hpp"

namespace primlet::core {
namespace {

template <class Visit>
void for_each_stack_with_rows(matmul_problem& problem, Visit visit) {
    visit(problem.src);
    visit(problem.dst);
    for (matrix_stack* values : {&problem.src_values.scales, &problem.src_values.zero_points})
        if (values->data != nullptr)
            visit(*values);
    for (matmul_step& step : problem.steps)
        visit(step.operand);
}

} // namespace

void matmul_problem::fold_batches() {
    const std::array shared{&weights, &weights_values.scales, &weights_values.zero_points, &weights_values.offsets};
    const auto is_shared = [](const matrix_stack* stack) {
        return stack->batch_strides.empty() || stack->batch_strides.back() == 0;
    };
    while (!batch.empty() && std::ranges::all_of(shared, is_shared) && src_values.group_rows == 1) {
        bool evenly_spaced = true;
        for_each_stack_with_rows(*this, [&](const matrix_stack& stack) {
            evenly_spaced &= m == 1 || stack.batch_strides.back() == stack.row_stride * m;
        });
        if (!evenly_spaced)
            return;
        for_each_stack_with_rows(*this, [&](matrix_stack& stack) {
            if (m == 1)
                stack.row_stride = stack.batch_strides.back();
            stack.batch_strides.pop_back();
        });
        for (matrix_stack* stack : shared)
            if (!stack->batch_strides.empty())
                stack->batch_strides.pop_back();
        m *= batch.back();
        batch.pop_back();
        batch_count = tensor_desc{{}, batch}.elements();
    }
}

void matmul_problem::transpose() {
    const auto swap_strides = [](matrix_stack& stack) { std::swap(stack.row_stride, stack.column_stride); };
    for_each_stack_with_rows(*this, swap_strides);
    for (matrix_stack* stack : {&weights, &weights_values.scales, &weights_values.zero_points})
        swap_strides(*stack);
    for (quantized_stack* values : {&src_values, &weights_values})
        std::swap(values->group_rows, values->group_columns);
    std::swap(src, weights);
    std::swap(src_values, weights_values);
    std::swap(m, n);
}

} // namespace primlet::core
