#pragma once

#include "core/ops/post_ops.hpp"
#include "core/ops/quantization.hpp"

namespace primlet::core {

/// A stack of matrices. Strides count elements, and are 0 along any axis that is broadcast.
struct matrix_stack {
    std::byte* data;
    std::int64_t row_stride;
    std::int64_t column_stride;
    dims batch_strides;
    data_type type;
    const float* scale = nullptr; ///< The first of its scales, if it has any.

    /// The offset of matrix `index`, counted in row-major order over `batch`.
    [[nodiscard]] std::int64_t offset(const dims& batch, std::int64_t index) const {
        std::int64_t total = 0;
        for (int axis = batch.size() - 1; axis >= 0; --axis) {
            total += index % batch[axis] * batch_strides[axis];
            index /= batch[axis];
        }
        return total;
    }
};

/// A step after the product. The bias is a leading add, and the operand of a sum is dst.
struct matmul_step {
    primlet_post_op op;
    matrix_stack operand;
};

/// A call in canonical form: no batch axis of size 1, and any batch axes that can be folded into M are.
struct matmul_problem {
    std::int64_t m;
    std::int64_t n;
    std::int64_t k;
    dims batch;
    std::int64_t batch_count;
    matrix_stack src;
    matrix_stack weights; ///< For packed weights, only the batch strides are set, and they count matrices.
    matrix_stack dst;
    const packed_weights* packed;
    fixed_vector<matmul_step, PRIMLET_MAX_POST_OPS + 1> steps;

    /// Restates it as dst^T = weights^T x src^T. The weights must not be packed.
    void transpose();
};

/// How the caller wants the work dealt to threads. It never changes a result.
struct matmul_schedule {
    bool rotate = true;
    int grid_rows = 0; ///< 0 lets the plan choose.
    int grid_columns = 0;
};

class matmul final : public operation {
public:
    explicit matmul(request& wanted);

    [[nodiscard]] const matmul_schedule& schedule() const { return schedule_; }
    [[nodiscard]] primlet_math math() const { return math_; }

    /// Refuses shapes that do not fit together.
    [[nodiscard]] matmul_problem problem(const arguments& args) const;

    [[nodiscard]] dims infer(shape_source inputs, primlet_slot output) const override;
    [[nodiscard]] std::string perf_options(const arguments& args) const override;
    [[nodiscard]] std::string perf_problem(const arguments& args) const override;

private:
    post_op_chain post_ops_;
    matmul_schedule schedule_;
    primlet_math math_;
    quantization src_;
    quantization weights_;
};

/// A tensor as a stack of matrices under a result of shape `result`, with the batch axes of size 1 left out.
matrix_stack stack_of(const tensor& view, const dims& result);

/// The batch axes of a shape, less those of size 1.
dims batch_of(const dims& shape);

} // namespace primlet::core
