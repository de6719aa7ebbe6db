// The contract between the convolution's algorithms and a tier's kernels. Strides count elements unless they are of
// bytes.
#pragma once

#include "cpu/gemm/microkernel.hpp"
#include "cpu/runtime/tiers.hpp"

namespace primlet::cpu::convolution {

using gemm::dense_rows;

/// What a kernel applies to its sums: clip(sum * scale + bias). Both arrays are padded to whole vectors.
struct channel_terms {
    const float* scales;
    const float* bias;
    float low;
    float high;
};

/// The taps along one axis.
struct tap_walk {
    std::int64_t count;
    std::int64_t src_stride;
    std::int64_t weights_stride;
};

/// Groups of 2, 4 or 8 channels take the depthwise kernel too, since GEMM would leave most of its lanes idle.
constexpr int widest_narrow_group = 8;

/// Some pixels of one line of dst, which all have the same taps inside the image. Channels are dense everywhere.
struct depthwise_args {
    dense_rows<const float> src;     ///< The first of those taps, for each pixel.
    dense_rows<const float> weights; ///< A row for each output of a group, padded to whole vectors.
    tap_walk taps[3];
    std::int64_t pixels;
    std::int64_t channels;
    channel_terms terms;
    dense_rows<float> out;
};

/// A sliding kernel takes up to so many lines of dst, which read up to so many of src.
constexpr int sliding_lines = 2;
constexpr int most_sliding_taps = 7;
constexpr int most_slid_lines = 2 * (sliding_lines - 1) + most_sliding_taps;

/// Whole vectors of channels of some lines of dst, under square taps without dilation.
struct sliding_args {
    /// Each from its first pixel that is read. One in the padding is a row of zeros with a stride of 0.
    dense_rows<const float> src[most_slid_lines];
    std::int64_t padding; ///< So many taps of the first output come before that pixel.
    std::int64_t inputs;  ///< So many pixels follow.
    dense_rows<const float> weights;
    std::int64_t pixels;
    std::int64_t channels;
    channel_terms terms;
    dense_rows<float> out;
    std::int64_t out_line_stride;
};

using sliding_kernel = void (*)(const sliding_args&);

/// Winograd's F(4x4, 3x3) turns a patch of 6x6 inputs into a tile of 4x4 outputs, with a product for each of 36 points.
constexpr int patch_side = 6;
constexpr int tile_side = 4;
constexpr int points = patch_side * patch_side;

/// The products take up to so many input channels at a time, and each tile's transformed patch has room for them.
constexpr std::int64_t piece_inputs = 64;

/// One piece of the products of some tiles with one panel. The strides lead from one tap or point to the next.
struct few_tiles_args {
    dense_rows<const float> taps;    ///< Each is [input][width].
    dense_rows<const float> patches; ///< Each is [tile][piece_inputs].
    dense_rows<float> products;      ///< Each is [tile][width].
    std::int64_t tiles;
    std::int64_t depth;
    std::int64_t width;
    bool adds; ///< Otherwise the products start from zeros.
    std::uintptr_t next_taps;
};

using few_tiles_kernel = void (*)(const few_tiles_args&);

struct tile_output {
    float* first;
    std::int64_t line_stride;
    std::int64_t pixel_stride;
    std::int64_t lines; ///< These two are up to tile_side.
    std::int64_t pixels;
    std::int64_t channels;
    channel_terms terms;
};

/// In the transforms, each point is a row that is padded to whole vectors.
struct kernel_table {
    int lanes;

    void (*copy_rows)(dense_rows<const std::byte> from, dense_rows<std::byte> to, std::int64_t rows,
                      std::int64_t bytes);
    void (*fill_rows)(std::byte value, dense_rows<std::byte> to, std::int64_t rows, std::int64_t bytes);

    /// By the logarithm of a group's width, as far as a vector holds one.
    void (*depthwise[4])(const depthwise_args&);

    /// By [taps / 2 - 1][stride - 1][lines - 1].
    sliding_kernel sliding[most_sliding_taps / 2][2][sliding_lines];

    /// Takes so many channels of each pixel of a patch.
    void (*transform_patch)(const float* const* pixels, std::int64_t count, dense_rows<float> to);

    /// Takes whole vectors from each of the nine taps.
    void (*transform_filter)(dense_rows<const float> taps, std::int64_t count, dense_rows<float> to);

    few_tiles_kernel few_tiles; ///< It may be null.

    /// Returns whether all the tile's sums were finite.
    bool (*transform_tile)(dense_rows<const float> products, const tile_output&);

    /// Writes a tile from a row of sums for each of its pixels.
    void (*write_tile)(dense_rows<const float> sums, const tile_output&);
};

PRIMLET_DECLARE_PER_TIER(kernel_table, kernels)

} // namespace primlet::cpu::convolution
