#include "gpu/epilogue.hpp"

#include "core/ops/matmul_problem.hpp"

namespace primlet::gpu {

strided_matrices matrices_from(const core::matmul_problem& problem, const core::matrix_stack& stack,
                               const matrix_place& corner) {
    const std::int64_t offset = stack.offset(problem.batch, corner.matrix) + corner.row * stack.row_stride +
                                corner.column * stack.column_stride;
    return {{stack.data + offset * stack.type.bytes(), stack.type.id},
            stack.batch_strides.empty() ? 0 : stack.batch_strides.back(),
            stack.row_stride,
            stack.column_stride};
}

epilogue epilogue_of(const core::matmul_problem& problem, const matrix_place& corner) {
    epilogue result{matrices_from(problem, problem.dst, corner), 0, {}};
    for (const core::quantized_stack* values : {&problem.src_values, &problem.weights_values})
        if (values->scales.data != nullptr)
            result.steps[result.step_count++] = {{PRIMLET_MUL, 0, 0}, matrices_from(problem, values->scales, corner)};
    for (const auto& [op, operand] : problem.steps)
        result.steps[result.step_count++] = {op, matrices_from(problem, operand, corner)};
    return result;
}

} // namespace primlet::gpu
