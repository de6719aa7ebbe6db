// The contract between the reduction driver and a tier's kernels. Strides count elements.
#pragma once

#include "cpu/runtime/tiers.hpp"

#include <primlet/primlet.h>

#include <cstddef>

namespace primlet::cpu::reduction {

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
    std::int64_t prefetch_distance; ///< How many bytes ahead of the loads to prefetch, or 0 for not at all.
    void* values;
    /// The row or column of each value in argmax and argmin, or else a product's exponent, in the type of the values.
    void* positions;
};

struct row_args : reduce_args {
    std::uintptr_t destination; ///< Where the values will be copied, which the kernel prefetches.
    /// The rows adjoin, and the streams take neighbouring groups of them, which are prefetched as one stream.
    bool in_order;
};

/// Each stream is one such matrix. The streams are read together, a row at a time.
struct column_args : reduce_args {
    bool continues; ///< The results already hold some rows.
    std::int64_t first_position = 0;
    std::int64_t streams = 1;
    std::int64_t stream_stride = 0;
    std::int64_t stream_positions = 0; ///< How far one stream's first row is from the next stream's.
    std::int64_t batch = 1;            ///< The results of these matrices follow each other.
    std::int64_t batch_stride = 0;
    bool matrices_adjoin = false; ///< A load may then overrun any matrix but the last, by up to a vector.
};

struct reduce_kernels {
    /// Gives one result for each row, of at most `longest_row` elements.
    void (*reduce_rows)(const row_args&);

    /// Gives one result for each column.
    void (*reduce_columns)(const column_args&);
    std::int64_t longest_row;
};

struct kernel_table {
    /// The second index is the source's type.
    reduce_kernels by_algorithm[PRIMLET_REDUCE_ARGMIN + 1][PRIMLET_BF16 + 1];

    /// These multiply in the same order as the plain products, but keep each exponent apart, in `positions`.
    reduce_kernels products_with_exponents[PRIMLET_BF16 + 1];
};

PRIMLET_DECLARE_PER_TIER(kernel_table, kernels)

} // namespace primlet::cpu::reduction
