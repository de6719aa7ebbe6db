#pragma once

#include "core/matrix_stack.hpp"
#include "core/ops/post_ops.hpp"
#include "core/ops/quantization.hpp"

namespace primlet::core {

/// The scales and zero points of src or of the weights. Their strides step from group to group, and their data is
/// null if they are absent.
struct quantized_stack {
    matrix_stack scales;
    matrix_stack zero_points;
    std::int64_t group_rows;
    std::int64_t group_columns;
};

/// A step after the product. The bias is a leading add, the operand of a sum is dst, and dst's scale and zero point
/// come last.
struct matmul_step {
    primlet_post_op op;
    matrix_stack operand;
};

/// A call in canonical form: no batch axis of size 1, and any batch axes that can be folded into M are.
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
    const packed_weights* packed;
    fixed_vector<matmul_step, most_steps> steps;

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
    [[nodiscard]] const post_op_chain& post_ops() const { return post_ops_; }

    /// 0, PRIMLET_PER_ROW or a group size.
    [[nodiscard]] std::int64_t quantize_src() const { return quantize_src_; }

    /// How many of K share the scales and zero points of src, or of the weights. 0 if all do.
    [[nodiscard]] std::int64_t src_group() const;
    [[nodiscard]] std::int64_t weights_group() const;

    /// Refuses shapes that do not fit together.
    [[nodiscard]] matmul_problem problem(const arguments& args) const;

    [[nodiscard]] dims infer(shape_source inputs, primlet_slot output) const override;

private:
    void take_quantization(request& wanted);

    post_op_chain post_ops_;
    matmul_schedule schedule_;
    primlet_math math_;
    quantization src_;
    quantization weights_;
    quantization dst_;
    std::int64_t quantize_src_;
};

} // namespace primlet::core
