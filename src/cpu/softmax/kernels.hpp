// The contract between the softmax driver and a tier's kernels. Strides count elements.
#pragma once

#include "cpu/convert/kernels.hpp"
#include "cpu/runtime/tuning.hpp"

namespace primlet::cpu::softmax {

enum class softmax_form : std::uint8_t { forward, log_forward, backward, log_backward };

/// A longer row is taken in pieces, whose maxes and sums are merged as in online softmax.
constexpr std::int64_t longest_row = 4096;

/// Sums down a column run in two levels, which stay within the contract's error up to this length.
constexpr std::int64_t longest_column = 1024;

/// A tile of dense rows. The output may be exactly either of the inputs.
template <class Real>
struct softmax_tile {
    const Real* input;
    std::int64_t input_stride;
    const Real* gradient;
    std::int64_t gradient_stride;
    Real* output;
    std::int64_t output_stride;
    std::int64_t rows;
    std::int64_t columns;
};

/// Memory traffic that a kernel spreads over its arithmetic, so that the two overlap. For each line that the kernel
/// reads, it prefetches or streams one line of each tensor here.
struct background_traffic {
    std::uintptr_t prefetch_from[3]; ///< Where this tile starts in each tensor that is prefetched, or 0.
    prefetching prefetch;
    convert::byte_copy streamed; ///< Whole lines of the previous tile's results, for non-temporal stores.
};

/// The max and the sum of each row. There is room for whole vectors of them.
template <class Real>
struct row_statistics {
    Real* maxes; ///< Only the forward forms have these. They are finite, even for a row of -inf.
    Real* sums;  ///< Forward, these sum exp(x - max), less 1 in the log form.
};

template <class Real>
struct passes {
    /// Does the whole softmax of rows of at least one vector. The statistics are its workspace.
    void (*along_rows)(const softmax_tile<Real>&, row_statistics<Real>, bool inf_as_zero, const background_traffic&);

    /// The first pass over pieces of longer rows. In the plain forward form it also leaves exp(x - max) in the output.
    void (*measure)(const softmax_tile<Real>&, row_statistics<Real>, const background_traffic&);

    /// The second pass, once each sum has become its reciprocal (plain forward) or its logarithm (log forward). In the
    /// plain forward form, its input is the output that measure left.
    void (*apply)(const softmax_tile<Real>&, row_statistics<Real>);

    /// Does the whole softmax down each column of a tile that is at least one vector wide, and of the rest of a batch
    /// of such tiles, which follow it below. Neither side of a tile is over `longest_column`.
    void (*down_columns)(const softmax_tile<Real>&, std::int64_t batch, bool inf_as_zero, const background_traffic&);

    /// These are measure and apply for pieces of longer columns.
    void (*measure_down)(const softmax_tile<Real>&, row_statistics<Real>, const background_traffic&);
    void (*apply_down)(const softmax_tile<Real>&, row_statistics<Real>);
};

/// The backward forms have too little arithmetic to hide a pass that converts, so these read 16-bit rows themselves.
struct narrow_backward_passes {
    void (*along_rows)(const softmax_tile<std::uint16_t>&, const background_traffic&);
    void (*measure)(const softmax_tile<std::uint16_t>&, row_statistics<float>, const background_traffic&);
    void (*apply)(const softmax_tile<std::uint16_t>&, row_statistics<float>);
};

struct kernel_table {
    int vector_bytes;
    passes<float> f32[4]; ///< The index is the softmax_form.
    passes<double> f64[4];

    /// The first index is 0 for bf16 and 1 for f16, and the second is 1 for the log form.
    narrow_backward_passes narrow_backward[2][2];
};

PRIMLET_DECLARE_PER_TIER(kernel_table, kernels)

} // namespace primlet::cpu::softmax
