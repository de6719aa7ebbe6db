// Estimates of time, by which a plan chooses its threads and their grid.
#pragma once

#include "cpu/matmul/plan.hpp"

namespace primlet::cpu {

/// In nanoseconds on one core, for a plan that has its kernels. Only the ratios matter much.
class gemm_cost {
public:
    gemm_cost(const gemm_plan& plan, const topology& machine)
        : plan_(plan), shape_(plan.shape), weights_(plan.shape.weights), sizes_(plan.sizes), machine_(machine) {}

    [[nodiscard]] double compute_ns(std::int64_t rows, std::int64_t columns) const;

    /// With the time to read the weights, if that is longer.
    [[nodiscard]] double block_ns(std::int64_t rows, std::int64_t columns) const;

    [[nodiscard]] double single_thread_ns() const;

    /// The time that the largest cell of a grid takes. The plan must have its largest blocks.
    [[nodiscard]] double cell_ns(int grid_rows, int grid_columns) const;

    /// For adding up the sums of all stretches.
    [[nodiscard]] double join_ns() const;

private:
    const gemm_plan& plan_;
    const gemm_shape& shape_;
    const weights_layout& weights_;
    const blocking& sizes_;
    const topology& machine_;
};

} // namespace primlet::cpu
