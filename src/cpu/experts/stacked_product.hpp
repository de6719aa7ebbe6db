// The product of one block of rows by its group's matrix, out of a stack of [G, K, N] weights.
#pragma once

#include "cpu/experts/wave.hpp"
#include "cpu/gemm/packer.hpp"

namespace primlet::cpu::experts {

class stacked_product {
public:
    /// It refers to the weights. It refuses a K that could overflow.
    stacked_product(const gemm::operand_types& types, const core::weights_operand& weights, const machine& host);
    stacked_product(const stacked_product&) = delete;
    stacked_product& operator=(const stacked_product&) = delete;

    [[nodiscard]] const gemm::method& how() const { return gemm_.how(); }
    [[nodiscard]] const gemm::packer& packer() const { return packer_; }
    [[nodiscard]] std::string name() const;

    /// The scratch of one task, for up to so many rows in all and weights of this shape.
    [[nodiscard]] std::int64_t task_bytes(std::int64_t rows, const core::dims& weights) const;

    /// Sets K, N and the weights of a problem to those of a call, with all their matrices.
    void bind(const core::arguments& args, core::matmul_problem& problem) const;

    /// Narrows such a problem to a block's rows and matrix, and plans it for one thread. The source has only those
    /// rows.
    [[nodiscard]] gemm::plan plan(const row_block& block, std::int64_t groups, core::matmul_problem& problem,
                                  const gemm::row_source& source) const;

private:
    const core::weights_operand& weights_;
    gemm::multiplier gemm_;
    gemm::packer packer_;
};

/// Makes a matrix start so many rows further on.
inline void skip_rows(core::matrix_stack& matrix, std::int64_t rows) { matrix.first += rows * matrix.row_stride; }

} // namespace primlet::cpu::experts
