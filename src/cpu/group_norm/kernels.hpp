// The contract between the group_norm driver and a tier's kernels. A row is a channel's pixels if src is planar, and a
// pixel's channels if it is interleaved.
#pragma once

#include "cpu/convert/float_rows.hpp"
#include "cpu/runtime/tiers.hpp"

namespace primlet::cpu::group_norm {

/// The sums of x - pivot and of its square.
struct sums {
    double values = 0;
    double squares = 0;
};

/// So many rows are summed in f32, and then added to the sums in f64.
constexpr std::int64_t block_rows = 32;

/// An array with an entry for each column goes on for so many more.
constexpr std::int64_t column_padding = 64;

/// Adds each column to its own sums.
struct column_args {
    float_rows src;
    std::int64_t rows;
    std::int64_t columns;
    const float* pivots;
    double* values;
    double* squares;
    bool prefetches; ///< The next block of rows is prefetched.
};

/// A result is (x * gain + lift) * factor + offset. The gain is a power of two that keeps every step within range, and
/// the lift takes the pivot away.
struct coefficients {
    float* gains;
    float* lifts;
    float* factors;
    float* offsets;
    bool are_plain; ///< Each gain is 1 and each lift is -0.
};

/// dst may be exactly src.
struct apply_args {
    float_rows src;
    float_rows dst;
    std::int64_t rows;
    std::int64_t columns;
    coefficients terms;
    std::int64_t first_term; ///< The index in `terms` of the first row or column.
    const primlet_post_op* post_ops;
    int post_op_count;
    bool non_temporal;
};

struct kernel_table {
    sums (*measure_rows)(const float_rows& src, std::int64_t rows, std::int64_t columns, float pivot);
    void (*measure_columns)(const column_args&);

    /// These have coefficients for each row, and for each column.
    void (*apply_by_row)(const apply_args&);
    void (*apply_by_column)(const apply_args&);
};

PRIMLET_DECLARE_PER_TIER(kernel_table, kernels)

} // namespace primlet::cpu::group_norm
