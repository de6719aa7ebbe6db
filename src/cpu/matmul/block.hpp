// The single-threaded block multiply.
#pragma once

#include "cpu/matmul/operands.hpp"
#include "cpu/matmul/workspace.hpp"

namespace primlet::cpu {

/// Computes one block of dst, over all of K.
void multiply_block(const block_setup& setup, const gemm_operands& operands, const block_place& block);

/// Matrices that differ only in where these three start, which is so many bytes apart.
struct matrix_series {
    std::int64_t count;
    std::int64_t src_step;
    std::int64_t weights_step;
    std::int64_t dst_step;
};

/// The same for each matrix of a series, all in f32, with K in one piece and src read in place.
void multiply_series(const block_setup& setup, const gemm_operands& operands, const block_place& block,
                     const matrix_series& series);

/// Only sums one stretch of K for the block, into its place in `sums`, which has the rows and padded columns of dst.
void multiply_stretch(const block_setup& setup, const gemm_operands& operands, const block_place& block,
                      std::int64_t stretch, float* sums);

/// Computes a block of up to max_tile_floats from the sums of every stretch, which lie `step` apart. The bits are
/// those of multiply_block.
void join_stretches(const block_setup& setup, const gemm_operands& operands, const block_place& block,
                    const float* sums, std::int64_t step);

} // namespace primlet::cpu
