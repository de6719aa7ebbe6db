// The contract between the norm driver and a tier's kernels. A kernel measures the mean and variance of a batch of rows
// and then writes it, so that the rows share their horizontal sums and square roots.
#pragma once

#include "cpu/convert/float_rows.hpp"
#include "cpu/runtime/tiers.hpp"

namespace primlet::cpu::norm {

/// Rows of up to this length are measured a batch ahead, so that the square roots of one batch overlap the stores of
/// the one before. All but the shortest rows are summed between the rows that are written, so that loads and stores
/// overlap too.
constexpr std::int64_t longest_overlapped_row = 512;

/// Sums of squares in f32 can be trusted if they give a factor above 0 and up to this. Otherwise they have overflowed,
/// or have lost bits to underflow that epsilon does not cover, or the row is not finite. Such a row falls back to f64.
constexpr float largest_trusted_factor = 0x1p60F;

[[gnu::always_inline]] inline bool is_trusted(float factor) { return factor > 0 && factor <= largest_trusted_factor; }

/// A kernel leaves a row that needs the fallback unwritten, and calls this with its number instead.
struct fallback_handler {
    void (*redo)(const void* context, std::int64_t row);
    const void* context;
};

/// dst may be exactly src.
struct norm_args {
    float_rows src;
    float_rows dst;
    std::int64_t rows;
    std::int64_t columns;
    std::int64_t batch_rows; ///< So many rows are measured, and then written while they are in L1.
    const float* scale;
    const float* shift; ///< This may be null.
    bool centres;
    float epsilon;
    bool non_temporal;
    bool prefetches;              ///< Each pass prefetches what the other needs next.
    bool prefetches_four_streams; ///< With non-temporal stores, src is prefetched as four streams instead of one.
    fallback_handler fallback;
};

/// A normalised element is (x - pivot) * factor + offset. The pivot is an estimate of the mean, which keeps the
/// variance from cancelling.
struct row_coefficients {
    float pivot;
    float factor;
    float offset;
};

/// A row is measured at most so often, each time from the mean that was last found.
constexpr int most_measurements = 3;

struct kernel_table {
    std::int64_t lanes; ///< This is also the most rows in a batch.
    std::int64_t least_columns;
    void (*normalise)(const norm_args&);

    /// Normalises rows under least_columns, or strided rows under one and a half vectors, which take a lane each. src
    /// and dst are transposed f32, padded to whole vectors.
    void (*normalise_narrow)(const norm_args&);

    // The rest are the passes of normalise, with the same bits, for rows that come in pieces.

    /// A block of so many elements leaves two vectors of sums.
    std::int64_t block_columns;

    /// Sums each block of src around its row's pivot. The sums of two rows are `sums_stride` apart.
    void (*measure_piece)(const norm_args&, const row_coefficients*, float* sums, std::int64_t sums_stride);

    /// Finds the coefficients from the sums of a whole row. If it `may_move` the pivot and does, it returns false, and
    /// needs new sums.
    bool (*finalise_row)(const norm_args&, const float* sums, bool may_move, row_coefficients&);

    /// Writes a piece of each row, which has at least four vectors.
    void (*apply_to_piece)(const norm_args&, const row_coefficients*);
};

PRIMLET_DECLARE_PER_TIER(kernel_table, kernels)

} // namespace primlet::cpu::norm
