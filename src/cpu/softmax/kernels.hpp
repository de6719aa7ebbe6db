// The contract between the softmax driver and a tier's kernels. Strides count elements.
#pragma once

#include "cpu/convert/kernels.hpp"

namespace primlet::cpu {

enum class softmax_form : std::uint8_t { forward, log_forward, backward, log_backward };

/// A longer row is taken in pieces.
constexpr std::int64_t longest_softmax_row = 4096;

/// Sums down a column run in two levels, which stay within the contract's error up to this length.
constexpr std::int64_t longest_column = 1024;

/// Dense rows. The output may be exactly either of the others.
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

/// Memory traffic that a kernel spreads over its arithmetic, so that the two overlap: a line of each for each line
/// that it reads.
struct background_traffic {
    std::uintptr_t reached[3]; ///< Where this tile starts in each tensor whose next tile follows it, or 0.
    bool in_order;             ///< Prefetch as one stream rather than four.
    byte_run streamed;         ///< Whole lines of the last tile's results, to write past the cache.
};

/// For each row. There is room for whole vectors of them.
template <class Real>
struct row_statistics {
    Real* maxes; ///< Forward only. Finite, even for a row of all -inf.
    Real* sums;  ///< Of exp(x - max), less 1 in the log form; or of what the gradient needs.
};

template <class Real>
struct softmax_steps {
    /// For rows of at least one vector. The statistics are its workspace.
    void (*along_rows)(const softmax_tile<Real>&, row_statistics<Real>, bool inf_as_zero, const background_traffic&);

    /// The first step for pieces of longer rows. In the plain forward form it also leaves exp(x - max) in the output.
    void (*measure)(const softmax_tile<Real>&, row_statistics<Real>, const background_traffic&);

    /// The second, once each sum has become its reciprocal (plain forward) or its logarithm (log forward). In the plain
    /// forward form, its input is the output that measure left.
    void (*apply)(const softmax_tile<Real>&, row_statistics<Real>);

    /// Down each column of a tile at least one vector wide, and of the tiles that follow it below. Neither side is over
    /// `longest_column`.
    void (*down_columns)(const softmax_tile<Real>&, std::int64_t layers, bool inf_as_zero, const background_traffic&);

    /// measure and apply, for pieces of longer columns.
    void (*measure_down)(const softmax_tile<Real>&, row_statistics<Real>, const background_traffic&);
    void (*apply_down)(const softmax_tile<Real>&, row_statistics<Real>);
};

/// Going backward there is too little arithmetic to hide a pass that converts, so these take 16-bit rows themselves.
struct narrow_backward_steps {
    void (*along_rows)(const softmax_tile<std::uint16_t>&, const background_traffic&);
    void (*measure)(const softmax_tile<std::uint16_t>&, row_statistics<float>, const background_traffic&);
    void (*apply)(const softmax_tile<std::uint16_t>&, row_statistics<float>);
};

struct softmax_kernels {
    int vector_bytes;
    softmax_steps<float> f32[4]; ///< By form.
    softmax_steps<double> f64[4];

    /// By whether all three tensors are bf16 or f16, and by whether the form is the log one.
    narrow_backward_steps narrow_backward[2][2];
};

PRIMLET_DECLARE_PER_TIER(softmax_kernels, softmaxes)

} // namespace primlet::cpu
