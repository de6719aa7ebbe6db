// The contract between the GEMM driver and the micro-kernels.
//
// A kernel reads both operands as 32-bit words. A word holds one float, or 2, 4 or 8 narrower elements that follow each
// other along K. So one loop serves every type, and only the instruction in it differs.
#pragma once

#include "cpu/runtime/tiers.hpp"

#include <primlet/primlet.h>

#include <cstddef>

namespace primlet::cpu {

constexpr std::int64_t word_bytes = 4;

/// What a later tile needs. Each turn of a kernel's loop fetches `count` lines into L2, `step` bytes apart.
struct prefetch_walk {
    std::uintptr_t first = 0;
    std::int64_t step = 0;
    std::int64_t count = 0;
};

/// How a kernel fetches the weights that it is about to read.
enum class weights_fetch : std::uint8_t {
    ahead,
    by_hardware,
    four_streams ///< Further ahead too, for those that are read once from beyond L2.
};

/// Packed weights, or a copy. Strides count bytes.
struct weights_piece {
    const std::byte* data;
    std::int64_t stride;       ///< From one row of words to the next.
    std::int64_t panel_stride; ///< For tiles that span several panels.
};

/// Where scales change along K, it is cut into runs. Each run's sums are scaled, and then added to the total:
///     total += (sum + zero_point * row_sum) * (scale * row_scale)
/// Float kernels have no row terms, and take the zero points off as they widen the weights.
struct run_terms {
    std::int64_t length;
    const float* scales; ///< A row as wide as the tile for each run, `scales_step` apart.
    std::int64_t scales_step;
    const float* zero_points;
    std::int64_t zero_points_step;
    const float* row_scales; ///< By [row][run].
    const float* row_sums;   ///< Negated.
    std::int64_t row_stride;

    /// The next strip's scales as the caller stores them, for tiles of a few rows: `count` lines for each run, `step`
    /// apart.
    prefetch_walk next_scales;
};

/// What turns the sums of a block into real numbers, by row or column in it. Any may be null.
///     real = (sum - row_zero_point * column_sum - zero_point * row_sum) * scale * row_scale + bias
/// The four in brackets are for integer sums, and come in pairs.
struct sum_terms {
    const std::int32_t* row_zero_points = nullptr;
    const std::int32_t* column_sums = nullptr;
    const std::int32_t* zero_points = nullptr;
    const std::int32_t* row_sums = nullptr;
    const float* scales = nullptr;
    const float* row_scales = nullptr;
    const float* bias = nullptr;
};

/// How a vector kernel without runs finishes a tile while it is still in registers.
struct tile_ending {
    /// Null for none. Float kernels take only the bias, and integer ones all but zero_points and row_sums.
    const sum_terms* terms;
    std::int64_t row; ///< Of the tile, in the block.
    std::int64_t column;
    bool rounds_to_bf16; ///< Only with AVX-512 BF16.
    int idle_lanes = 0;  ///< Of the last vector, beyond the end of the terms and of c.
};

/// c = start + a * b for one tile. Each element's products are added in order of k, so neither the tile's size
/// nor where K is cut changes a bit. Integer kernels without runs keep s32 sums in `start` and c.
struct tile_args {
    const std::byte* a;    ///< Rows that are dense along K.
    std::int64_t a_stride; ///< In bytes.
    weights_piece b;
    std::int64_t depth; ///< Whole words of b.
    int columns;        ///< Of b that may be read. See tile_family::masks_one_vector.
    int missing_bytes;  ///< From the last word of each row of a. See tile_family::takes_ragged_src.
    const float* start; ///< The sums so far, with rows as wide as the tile. Null for zeros.
    float* c;
    std::int64_t c_stride; ///< In elements. Kernels with runs, and those for AMX, take the tile's width.
    tile_ending ending;
    prefetch_walk prefetch;
    weights_fetch fetch; ///< Tiles of over 4 rows always fetch ahead.
    run_terms runs;
};

using tile_kernel = void (*)(const tile_args&);

/// For `count` whole tiles side by side, which start from zeros and write f32. Their weights are `step` bytes apart.
using tile_row_kernel = void (*)(const tile_args& first, std::int64_t count, std::int64_t step);

constexpr int max_tile_rows = 8;
constexpr int max_thin_rows = 12; ///< Of a tile that is one vector wide, for a product of long latency.
constexpr int max_tile_vectors = 16;
constexpr int max_tile_floats = 1024;

/// The panels of types narrower than f32 are this many vectors wide, which is what AMX takes.
constexpr int narrow_panel_vectors = 2;

/// The micro-kernels for one pair of types.
struct tile_family {
    /// By [vectors][rows], and null where there is no such tile. Tiles wider than a panel span whole panels.
    tile_kernel tiles[max_tile_vectors + 1][max_thin_rows + 1];
    tile_row_kernel tile_rows[max_tile_rows + 1]; ///< By rows, for whole strips. Only f32 has them.
    std::uint8_t tallest[max_tile_vectors + 1];   ///< By vectors.
    std::uint8_t widest[max_thin_rows + 1];       ///< By rows, in vectors.
    int k_step;                                   ///< How much of K a turn of the loop covers.
    bool masks_one_vector; ///< Tiles that narrow read no column beyond the last, so b need not be padded.
    bool takes_ragged_src; ///< Rows of a may end within a word, other than their first, so they need not be padded.
};

/// Widens a strip of packed weights into dense rows of `width` words.
struct expand_args {
    weights_piece from;
    primlet_type type;
    std::int64_t depth;
    std::int64_t width;
    const run_terms* runs;
    std::byte* to;
};

/// What src must be for a kernel. In s16, each four elements are in the order 0, 2, 1, 3.
enum class src_form : std::uint8_t { f32, bf16, s16, u8, s8 };

/// One way to multiply by one type of weights. Both families give the same bits.
struct product_kernels {
    src_form src;
    const tile_family* direct; ///< Reads packed weights. If there is an `expand`, it has only a few rows, or is null.
    void (*expand)(const expand_args&);
    const tile_family* expanded; ///< Reads what `expand` wrote, which many rows then share.
    float cost;                  ///< Of a multiply-add, beside one in f32.
    int weights_offset = 0;      ///< What these kernels add to each weight, to make it unsigned.
    int longest_run = 256;       ///< So that a run's integer sums are exact as floats.
};

/// For an N too narrow to fill a vector, by [columns][rows]: b holds columns of f32 that are dense along K, the lanes
/// run along K, and each row of `start` and c is one vector. Here the bits do depend on where K is cut.
struct dot_family {
    tile_kernel tiles[5][max_tile_rows + 1];
    std::uint8_t tallest[5];
    int most_columns;
};

/// These multiply in f32, and are named after the weights. Integer weights always come in runs.
struct float_kernels {
    int lanes;
    int strip_vectors; ///< The width of the best tile, and of a panel of f32.
    dot_family dots;
    product_kernels f32;
    product_kernels bf16;
    product_kernels f16;
    product_kernels fp8;
    product_kernels bytes[2]; ///< Without and with zero points.
    product_kernels nibbles[2];
    const tile_family* f32_in_runs;
};

struct integer_kernels {
    product_kernels bytes;
    product_kernels bytes_in_runs;
    product_kernels nibbles_in_runs;
};

PRIMLET_DECLARE_PER_TIER(float_kernels, float_gemm)
PRIMLET_DECLARE_PER_TIER(integer_kernels, integer_gemm)
PRIMLET_DECLARE_IN_TIER(avx2_vnni, integer_kernels, integer_gemm)
PRIMLET_DECLARE_IN_TIER(avx512_vnni, integer_kernels, integer_gemm)
PRIMLET_DECLARE_IN_TIER(avx512_bf16, product_kernels, bf16_gemm)

} // namespace primlet::cpu
