// The contract between the reduction driver and a tier's kernels. Strides count elements.
#pragma once

#include "cpu/runtime/tiers.hpp"

#include <primlet/primlet.h>

#include <cstddef>

namespace primlet::cpu {

/// A core reads memory up to 40% faster from four places at once than from one. Their sums are independent too, which
/// hides the latency of an addition.
constexpr int reduction_streams = 4;

/// A matrix with dense rows, and where its results go. Those are f64 for an f64 source and otherwise f32, and have
/// room for a vector more.
struct reduce_args {
    const std::byte* src;
    std::int64_t row_stride;
    std::int64_t rows;
    std::int64_t columns;
    std::int64_t ahead; ///< Bytes from what is being read to what is worth prefetching, or 0 for nothing.
    void* values;
    void* places; ///< The arg forms: the row or column of each value, in the same type. Or else its exponent.
};

struct row_args : reduce_args {
    std::uintptr_t destination; ///< Where the values will be copied, which is prefetched meanwhile.
    bool in_order; ///< The rows adjoin. The streams take neighbouring groups of them, which are fetched as one.
};

/// Each of the streams is such a matrix. They are read together, a row at a time.
struct column_args : reduce_args {
    bool continues; ///< The results already hold some rows.
    std::int64_t first_place = 0;
    std::int64_t streams = 1;
    std::int64_t stream_stride = 0;
    std::int64_t stream_places = 0; ///< From one stream's first row to the next's.
    std::int64_t layers = 1;        ///< Their results follow each other.
    std::int64_t layer_stride = 0;
    bool layers_adjoin = false; ///< So that a load may run on from any but the last, by up to a vector.
};

struct reduce_kernels {
    /// One result for each row, of at most `longest_row` elements.
    void (*reduce_rows)(const row_args&);

    /// One result for each column.
    void (*reduce_columns)(const column_args&);
    std::int64_t longest_row;
};

struct reduction_kernels {
    reduce_kernels by_algorithm[PRIMLET_REDUCE_ARGMIN + 1][PRIMLET_BF16 + 1]; ///< Then by the source's type.

    /// They multiply in the same order as the plain ones, but keep each exponent apart, in the places.
    reduce_kernels products_with_exponents[PRIMLET_BF16 + 1];
};

PRIMLET_DECLARE_PER_TIER(reduction_kernels, reductions)

} // namespace primlet::cpu
