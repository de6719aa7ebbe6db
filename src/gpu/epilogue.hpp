// What becomes of a product's sums: its scales, bias and post-ops, and dst. gpu/device/post_ops.hpp runs it.
#pragma once

#include "gpu/arguments.hpp"

namespace primlet::core {
struct matmul_problem;
struct matrix_stack;
} // namespace primlet::core

namespace primlet::gpu {

/// Matrices along one batch axis. The strides count elements.
struct strided_matrices {
    typed_pointer elements;
    std::int64_t batch_stride;
    std::int64_t row_stride;
    std::int64_t column_stride;
};

struct matrix_place {
    std::int64_t matrix;
    std::int64_t row;
    std::int64_t column;
};

struct epilogue_step {
    primlet_post_op op;
    strided_matrices operand; ///< A function of one value ignores it.
};

/// Every tensor in it is f32, f16 or bf16.
struct epilogue {
    /// The scales of src, the weights and dst, and the bias, are steps too.
    static constexpr int most_steps = PRIMLET_MAX_POST_OPS + 4;

    strided_matrices dst;
    int step_count;
    epilogue_step steps[most_steps];
};

/// One of a problem's tensors from `corner` on, along the innermost batch axis. The corner's matrix counts over all
/// batch axes.
strided_matrices matrices_from(const core::matmul_problem& problem, const core::matrix_stack& stack,
                               const matrix_place& corner = {});

/// For dst from `corner` on, likewise. The scales of src and of the weights become its first steps, so a caller that
/// applies them itself, as it must if they vary along K, first clears them in the problem.
epilogue epilogue_of(const core::matmul_problem& problem, const matrix_place& corner = {});

} // namespace primlet::gpu
