// The contract between the reduction driver and a tier's kernels. Strides count elements.
#pragma once

#include "cpu/runtime/tiers.hpp"

#include <primlet/primlet.h>

#include <cstddef>

namespace primlet::cpu {

/// A matrix with dense rows, and where its results go. Those are f64 for an f64 source and otherwise f32, and have
/// room for whole vectors.
struct reduce_args {
    const std::byte* src;
    std::int64_t row_stride;
    std::int64_t rows;
    std::int64_t columns;
    std::int64_t ahead; ///< Bytes from what is being read to what is worth prefetching, or 0 for nothing.
    void* values;
    void* places; ///< The arg forms: the row or column of each value, in the same type.

    /// For reduce_columns: how many rows the results already hold.
    std::int64_t rows_before = 0;

    /// For reduce_rows: memory is read from end to end, and is prefetched as such whatever `ahead` says.
    bool in_order = false;
};

struct reduce_kernels {
    /// One result for each row, of at most `longest_row` elements.
    void (*reduce_rows)(const reduce_args&);

    /// One result for each column, summed in order of rows.
    void (*reduce_columns)(const reduce_args&);
    std::int64_t longest_row;
};

struct reduction_kernels {
    reduce_kernels by_algorithm[PRIMLET_REDUCE_ARGMIN + 1][PRIMLET_BF16 + 1]; ///< Then by the source's type.
};

PRIMLET_DECLARE_PER_TIER(reduction_kernels, reductions)

} // namespace primlet::cpu
