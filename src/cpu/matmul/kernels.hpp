// The contract between the GEMM driver and a tier's kernels. Strides count elements.
#pragma once

#include "cpu/runtime/tiers.hpp"

#include <primlet/primlet.h>

namespace primlet::cpu {

template <class T>
struct strided_matrix {
    T* data;
    std::int64_t row_stride;
    std::int64_t column_stride;

    /// The part that starts at [row, column].
    [[nodiscard, gnu::always_inline]] strided_matrix from(std::int64_t row, std::int64_t column) const {
        return {data + row * row_stride + column * column_stride, row_stride, column_stride};
    }
};

/// The micro-kernels take this many steps along K between prefetches.
constexpr int k_group = 4;

/// Weights that a later tile needs. Each group of steps fetches `count` lines into L2, `step` bytes apart.
struct prefetch_walk {
    std::uintptr_t first = 0;
    std::int64_t step = 0;
    std::int64_t count = 0;
};

/// c = start + a * b + bias for one register tile. Each element's products are added in order of k, so neither the
/// tile's size nor where K is cut changes a bit.
struct tile_args {
    const float* a; ///< Rows that are dense along K.
    std::int64_t a_stride;
    const float* b; ///< Rows of whole vectors, one for each k.
    std::int64_t b_stride;
    std::int64_t panel_stride; ///< From one panel to the next, for tiles that span several.
    std::int64_t depth;
    const float* start; ///< The sums so far, with rows as wide as the tile. Null for zeros.
    const float* bias;  ///< One row, or null.
    float* c;
    std::int64_t c_stride;
    prefetch_walk prefetch;
};

using tile_kernel = void (*)(const tile_args&);

struct epilogue_step {
    primlet_post_op op;
    strided_matrix<const float> operand;
};

/// Runs post-ops on a tile of sums, which they overwrite, and stores the result.
struct finish_args {
    float* tile;
    std::int64_t tile_stride; ///< A whole number of vectors.
    std::int64_t rows;
    std::int64_t columns;
    const epilogue_step* steps;
    int step_count;
    strided_matrix<float> dst;
    std::int64_t first_row; ///< Where the tile lies in dst and in the operands.
    std::int64_t first_column;
};

/// Copies a matrix of any layout into dense rows, each padded with zeros to a whole number of vectors.
using copy_kernel = void (*)(strided_matrix<const float> from, std::int64_t rows, std::int64_t columns, float* to,
                             std::int64_t to_stride);

constexpr int max_tile_rows = 8;
constexpr int max_tile_vectors = 16;
constexpr int max_tile_floats = 512;

struct gemm_kernels {
    int lanes;
    int panel_vectors; ///< Packed weights are panels of this many vectors, each spanning all of K.

    /// By [vectors][rows], and null where the registers would not hold the tile. Tiles wider than a panel span whole
    /// panels, which gives a few rows enough independent sums.
    tile_kernel tiles[max_tile_vectors + 1][max_tile_rows + 1];
    int tallest_tile[max_tile_vectors + 1]; ///< By vectors.
    int widest_tile[max_tile_rows + 1];     ///< By rows, in vectors.

    /// For an N too narrow to fill a vector, by [columns][rows]: b holds columns that are dense along K, the lanes run
    /// along K, and each row of `start` and c is one vector. Here the bits do depend on where K is cut.
    tile_kernel dot_tiles[5][max_tile_rows + 1];
    int tallest_dot_tile[5];
    int max_dot_columns;

    copy_kernel copy;
    void (*finish)(const finish_args&);
};

PRIMLET_DECLARE_PER_TIER(gemm_kernels, gemm_f32)

} // namespace primlet::cpu
