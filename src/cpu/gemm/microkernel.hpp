// The contract between the strategies and the micro-kernels, each of which computes one tile of dst in registers.
//
// A micro-kernel reads both operands as 32-bit words. A word holds one float, or 2, 4 or 8 narrower elements that
// follow each other along K. So one loop serves every type, and only the instruction in it differs.
#pragma once

#include "cpu/runtime/tuning.hpp"

#include <primlet/primlet.h>

#include <cstddef>

namespace primlet::cpu::gemm {

constexpr std::int64_t word_bytes = 4;

template <class T>
struct dense_rows {
    T* data;
    std::int64_t stride; ///< In elements.
};

/// Each iteration of a micro-kernel's loop prefetches `count` lines into L2, `step` bytes apart.
struct prefetch_walk {
    std::uintptr_t first = 0;
    std::int64_t step = 0;
    std::int64_t count = 0;
};

/// Panels of weights, from some k and column on. Strides count bytes.
struct panel_view {
    const std::byte* data;
    std::int64_t stride;       ///< From one row of words to the next.
    std::int64_t panel_stride; ///< For tiles that span several panels.
};

/// The scales, zero points or mins of a strip, in the type in which they are stored. A kernel takes each as
/// value * multiplier + addend.
struct stored_values {
    const std::byte* data = nullptr;    ///< By [k / group][column], or null for zeros.
    const std::byte* factors = nullptr; ///< Unless null, these f16 by [k / longest_block][column] are the multipliers.
    primlet_type type = PRIMLET_F32;
    std::int64_t stride = 0;       ///< Of both, in elements.
    std::int64_t panel_stride = 0; ///< In bytes, for tiles that span several panels.
    std::int64_t group = 1;
    std::int64_t first_k = 0; ///< Where the kernel starts.
    float multiplier = 1;
    float addend = -0.0F; ///< Adding this zero changes no bit.
};

/// As in group_terms. The groups of all three are powers of two.
struct panel_values {
    stored_values scales;
    stored_values zero_points;
    stored_values mins;
};

/// Where scales change along K, a micro-kernel sums each group of K apart, scales that sum and adds it to the total:
///     total += (sum + zero_point * row_sum) * (scale * row_scale) + min * (row_sum * row_scale)
/// Float kernels have no row scales, and subtract the zero points as they widen the weights.
struct group_terms {
    std::int64_t length;
    dense_rows<const float> scales; ///< By [group][column]. The stride is 0 if all groups have the same.
    dense_rows<const float> zero_points;
    dense_rows<const float> mins; ///< The negated offsets.
    const panel_values* stored;   ///< A stationary kernel reads these in place of those three.
    const std::uint8_t* table;    ///< What the codes of table4 stand for, plus the kernel's weights_offset.
    const float* row_scales;      ///< By [row][group].
    const float* row_sums;        ///< Likewise, and negated.
    std::int64_t row_stride;
    int rows; ///< Of the tile, for a stationary kernel.
    bool has_zero_points;
    bool has_mins;
    bool has_row_scales; ///< Otherwise each row has only one, and those here are ones for a stationary kernel.

    /// The scales of the next strip. Tiles of a few rows prefetch `count` lines for each group, and groups lie `step`
    /// bytes apart.
    prefetch_walk next_scales;
};

/// What turns the sums of a block into real numbers, by row or column of the block. Any may be null.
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

/// The part of the epilogue that a micro-kernel applies while its tile is still in registers.
struct fused_epilogue {
    /// Null for none. Float kernels apply only the bias, and integer ones all but zero_points and row_sums.
    const sum_terms* terms;
    std::int64_t row; ///< Of the tile, in the block.
    std::int64_t column;
    bool stores_bf16;
    int idle_lanes = 0; ///< So many lanes of the last vector lie beyond the end of the terms and of c.
};

/// c = start + a * b for one tile. But for dot products, each element's products are added in order of k, so neither
/// the tile's size nor where K is cut changes a bit. Integer kernels without groups keep s32 sums in `start` and c.
struct tile_args {
    const std::byte* a;    ///< Rows that are dense along K.
    std::int64_t a_stride; ///< In bytes.
    panel_view b;
    std::int64_t depth; ///< In elements, rounded up to whole words of b.
    int columns;        ///< So many of b's may be read. See tile_set::masks_one_vector.
    int missing_bytes;  ///< The last word of each row of a lacks so many. See tile_set::takes_ragged_src.
    const float* start; ///< The sums so far, in rows as wide as the tile, or null for zeros.
    float* c;
    std::int64_t c_stride; ///< In elements. It is the tile's width unless the epilogue is fused.
    fused_epilogue fused;
    prefetch_walk next_weights;
    prefetching own_weights; ///< Tiles of over 4 rows always prefetch theirs as one stream.
    group_terms groups;
};

using microkernel = void (*)(const tile_args&);

constexpr int max_tile_rows = 12;
constexpr int max_tile_vectors = 16;
constexpr int max_grouped_vectors = 8; ///< Of a tile that sums in groups.
constexpr int max_tile_floats = 1024;

/// The panels of types narrower than f32 are this many vectors wide, which is what AMX takes.
constexpr int narrow_panel_vectors = 2;

/// One micro-kernel in all its sizes: mr x nr, the smaller ones for the edges, and wider ones for one or two rows.
struct tile_set {
    /// By [vectors][rows], and null where there is no such tile. Tiles wider than a panel span whole panels. Tiles
    /// taller than max_tile_rows use that entry, and read their height from `groups.rows`.
    microkernel tiles[max_tile_vectors + 1][max_tile_rows + 1];
    std::uint8_t tallest[max_tile_vectors + 1]; ///< By vectors.
    std::uint8_t widest[max_tile_rows + 1];     ///< By rows, in vectors.
    int k_unroll;                               ///< How much of K one iteration of the loop covers.
    bool fuses_epilogue;
    bool stores_bf16;      ///< A fused epilogue can round to bf16 too.
    bool masks_one_vector; ///< Tiles of one vector read no column beyond the last, so b need not be padded.
    bool takes_ragged_src; ///< Rows of a may end within a word, other than their first, so they need not be padded.
};

/// Widens one panel of packed weights to the words that the micro-kernel multiplies.
struct widen_args {
    dense_rows<const std::byte> from;
    primlet_type type;
    std::int64_t depth;
    std::int64_t width;
    std::int64_t group; ///< So much of K shares a row of zero points.
    dense_rows<const float> zero_points;
    const std::uint8_t* table;
    dense_rows<std::byte> to;
};

} // namespace primlet::cpu::gemm
