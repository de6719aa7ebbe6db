// The contract between the norm driver and a tier's kernel.
#pragma once

#include "cpu/convert/float_rows.hpp"
#include "cpu/runtime/tiers.hpp"

namespace primlet::cpu {

/// Rows of up to this length are measured a batch ahead, so that its square roots overlap the writing of the one
/// before. All but the shortest are summed between the rows that are written, so that reads and writes overlap too.
constexpr std::int64_t longest_overlapped_row = 512;

/// Sums of squares in f32 can be trusted if they give a factor above 0 and up to this. Otherwise they have overflowed,
/// or have lost bits to underflow that epsilon does not cover, or the row is not finite. Such a row is suspect.
constexpr float largest_trusted_factor = 0x1p60F;

[[gnu::always_inline]] inline bool is_trusted(float factor) { return factor > 0 && factor <= largest_trusted_factor; }

/// A kernel leaves a suspect row of dst unwritten, and calls this with its number instead.
struct suspect_handler {
    void (*redo)(const void* context, std::int64_t row);
    const void* context;
};

/// dst may be exactly src.
struct norm_args {
    float_rows src;
    float_rows dst;
    std::int64_t rows;
    std::int64_t columns;
    std::int64_t batch_rows; ///< So many are measured, and then written while they are in L1.
    const float* scale;
    const float* shift; ///< Null for none.
    bool centres;
    float epsilon;
    bool streams;           ///< dst goes past the cache.
    bool prefetches;        ///< Each pass fetches what the other needs next.
    bool src_is_one_stream; ///< If it streams: whether to fetch src as prefetch_four_streams does.
    suspect_handler suspects;
};

/// normalised = (x - pivot) * factor + offset.
struct row_terms {
    float pivot;
    float factor;
    float offset;
};

/// A row is measured at most so often, each time from the mean that was last found.
constexpr int most_measurements = 3;

struct norm_kernels {
    std::int64_t lanes; ///< Also the most rows in a batch.
    std::int64_t least_columns;
    void (*normalise)(const norm_args&);

    /// For rows under least_columns, or strided ones under one and a half vectors, which take a lane each. src and dst
    /// are transposed f32, padded to whole vectors.
    void (*normalise_narrow)(const norm_args&);

    // The steps of normalise, with the same bits, for rows that come in pieces.

    /// The sums of so many elements are two vectors.
    std::int64_t block_columns;

    /// Sums each block of src around its row's pivot. The sums of two rows are `sums_stride` apart.
    void (*measure_piece)(const norm_args&, const row_terms*, float* sums, std::int64_t sums_stride);

    /// From the sums of a whole row. If it `may_move` the pivot and does, it returns false, and needs new sums.
    bool (*conclude_row)(const norm_args&, const float* sums, bool may_move, row_terms&);

    /// A piece has at least four vectors.
    void (*apply_to_piece)(const norm_args&, const row_terms*);
};

PRIMLET_DECLARE_PER_TIER(norm_kernels, norms)

} // namespace primlet::cpu
