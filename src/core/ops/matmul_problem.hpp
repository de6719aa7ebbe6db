// A product of matrices in the form that backends take.
#pragma once

#include "core/matrix_stack.hpp"

namespace primlet::core {

/// The scales, zero points and offsets of src or of the weights. Their strides step from group to group, and their data
/// is null if they are absent, or lie in the panels of a pack.
struct quantized_stack {
    matrix_stack scales;
    matrix_stack zero_points;
    matrix_stack offsets;
    std::int64_t group_rows;
    std::int64_t group_columns;
};

/// Matrices of packed weights, which follow each other.
struct packed_matrices {
    bool is_packed = false;
    const std::byte* data = nullptr;

    /// The types of the scales, zero points and offsets that lie in the panels. They are undefined for any others.
    std::array<data_type, 3> in_panels{};
};

/// A step after the product. The bias is a leading add, the operand of a sum is dst, and dst's scale and zero point
/// come last.
struct matmul_step {
    primlet_post_op op;
    matrix_stack operand;
};

/// A call in canonical form, with no batch axis of size 1.
struct matmul_problem {
    static constexpr int most_steps = PRIMLET_MAX_POST_OPS + 3;

    std::int64_t m;
    std::int64_t n;
    std::int64_t k;
    dims batch;
    std::int64_t batch_count;
    matrix_stack src;
    matrix_stack weights; ///< For packed weights, only the batch strides are set, and they count matrices.
    matrix_stack dst;
    quantized_stack src_values;
    quantized_stack weights_values;
    packed_matrices packed;
    fixed_vector<matmul_step, most_steps> steps;

    /// [B, M, K] x [K, N] is one product of B * M rows, if the rows of every tensor are evenly spaced. This folds the
    /// batch axes of which that is true.
    void fold_batches();

    /// Restates it as dst^T = weights^T x src^T. The weights must not be packed.
    void transpose();
};

/// How the caller wants the work dealt to threads. It never changes a result.
struct matmul_schedule {
    bool rotate = true;
    int grid_rows = 0; ///< 0 lets the plan choose.
    int grid_columns = 0;
};

} // namespace primlet::core
