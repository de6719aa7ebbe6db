// The single-threaded block multiply.
#pragma once

#include "cpu/matmul/packing.hpp"

#include <cstddef>
#include <span>

namespace primlet::cpu {

/// K is summed in runs of this length, whose totals are then added, so that a very long sum does not stall.
constexpr std::int64_t summation_run = 16384;

/// How a block is cut along K, and what is copied on the way.
struct blocking {
    std::int64_t mc; ///< No block has more rows,
    std::int64_t nc; ///< or more columns.
    std::int64_t kc;
    bool copy_src;
    bool copy_weights; ///< Plain weights are packed on the way, a piece of one panel at a time.
};

/// One product: dst = steps(src * weights).
struct gemm_operands {
    strided_matrix<const float> src;
    strided_matrix<const float> weights; ///< Unused if `packed` is set.
    const float* packed;
    strided_matrix<float> dst;
    std::span<const epilogue_step> steps;
    bool same_rows_as_before; ///< The workspace was last used for these rows of src, so it may still hold their copy.
};

/// Where a block multiply keeps its copies and unfinished sums: offsets, in floats, into one aligned buffer.
struct block_workspace {
    block_workspace(const weights_layout& layout, const blocking& sizes, bool plain_weights);

    [[nodiscard]] std::size_t bytes() const { return end * sizeof(float); }

    std::int64_t src_stride;
    std::int64_t weights; ///< The copy of src comes first.
    std::int64_t sums;
    std::int64_t totals;
    std::int64_t end;
};

/// Computes the given rows and columns of dst, over all of K. `columns` starts at a panel.
void multiply_block(const gemm_kernels& kernels, const weights_layout& layout, const blocking& sizes,
                    const gemm_operands& operands, core::range rows, core::range columns, float* workspace);

} // namespace primlet::cpu
