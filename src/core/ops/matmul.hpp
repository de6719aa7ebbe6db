#pragma once

#include "core/ops/post_ops.hpp"
#include "core/ops/weights.hpp"

namespace primlet::core {

class matmul : public operation {
public:
    explicit matmul(request& wanted);

    [[nodiscard]] const matmul_schedule& schedule() const { return schedule_; }
    [[nodiscard]] primlet_math math() const { return math_; }
    [[nodiscard]] const post_op_chain& post_ops() const { return post_ops_; }

    /// 0, PRIMLET_PER_ROW or a group size.
    [[nodiscard]] std::int64_t quantize_src() const { return quantize_src_; }

    /// How many of K share the scales and zero points of src. 0 if all do.
    [[nodiscard]] std::int64_t src_group() const;
    [[nodiscard]] const weights_operand& weights() const { return weights_; }

    /// Refuses shapes that do not fit together.
    [[nodiscard]] matmul_problem problem(const arguments& args) const;

    [[nodiscard]] dims infer(shape_source inputs, primlet_slot output) const override;

protected:
    /// Takes the inputs alone.
    matmul(request& wanted, primlet_op op);
    void take_dst(request& wanted);

    [[nodiscard]] const quantization& src_values() const { return src_; }

    static void check_depths(const dims& src, const dims& weights);

    /// Refuses any input that does not fit src, the weights or a result of this shape. `bias_target` is what the bias
    /// broadcasts to.
    void check_operands(shape_source inputs, const dims& result, const dims& bias_target) const;

private:
    void take_quantization(request& wanted);

    post_op_chain post_ops_;
    matmul_schedule schedule_;
    primlet_math math_;
    quantization src_;
    weights_operand weights_;
    quantization dst_;
    std::int64_t quantize_src_;
};

} // namespace primlet::core
