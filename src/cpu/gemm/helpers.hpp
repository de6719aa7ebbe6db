// The contract for the kernels around a product: those that pack weights, prepare src and finish a tile. Strides count
// elements.
#pragma once

#include "cpu/gemm/microkernel.hpp"
#include "cpu/gemm/splitting.hpp"
#include "cpu/runtime/tiers.hpp"

namespace primlet::cpu::gemm {

template <class T>
struct strided_matrix {
    T* data;
    std::int64_t row_stride;
    std::int64_t column_stride;
};

/// So many rows of words are made together. Panels often lie a power of two apart, so a single row in each would alias.
constexpr int interleave_band_words = 4;

/// Packs dense rows of 16-bit or 8-bit elements into words, `kr` rows to each, with zeros after the last row.
struct interleave_args {
    dense_rows<const std::byte> from;
    std::int64_t rows;
    std::int64_t columns;
    int kr;            ///< 2, 4, or 8 for nibbles, which come as bytes.
    std::uint8_t flip; ///< The bit that makes an unsigned integer signed, or 0.
    dense_rows<std::uint32_t> to;
    std::int64_t panel_stride = 0; ///< If the columns fill several panels.
    std::int64_t lead = 0;         ///< Unless it is 0, whole panels prefetch what lies this many bytes further on.
};

/// flip_sign adds 128 to signed bytes, or takes it from unsigned ones. widen makes src_form::s16.
enum class recoding : std::uint8_t { copy, flip_sign, widen };

/// Writes one panel's values as floats by [group][column], for some of the kernel's groups.
struct expand_args {
    stored_values from;
    std::int64_t columns;
    std::int64_t group; ///< The kernel's.
    std::int64_t groups;
    dense_rows<float> to;
};

/// A tile's sums over a whole chunk of K. They may be overwritten.
struct finished_tile {
    float* sums;
    std::int64_t width; ///< From one row to the next.
    std::int64_t row;   ///< In the block.
    std::int64_t rows;
    std::int64_t column; ///< In the block.
    bool has_terms;      ///< The kernel has applied the terms.
};

/// Applies the terms of a block to one of its tiles.
struct rescale_args {
    const sum_terms& terms;       ///< The bias holds s32 if `out` does.
    dense_rows<const float> sums; ///< Padded to whole vectors.
    bool are_integers;
    std::int64_t row; ///< In the block.
    std::int64_t rows;
    std::int64_t column;
    std::int64_t columns;
    dense_rows<std::byte> out;
    primlet_type out_type; ///< f32 or bf16; or s32, which takes integers and no scales.
};

using rescale_kernel = void (*)(const rescale_args&);

/// out = op(tile, operand), where `out` may be either of them.
struct post_op_args {
    primlet_post_op op;
    dense_rows<const float> tile; ///< Padded to whole vectors.
    dense_rows<const float> operand;
    dense_rows<float> out;
    std::int64_t rows;
    std::int64_t columns;
};

struct helper_kernels {
    /// Copies words of any layout into dense rows, each padded with zeros to a whole number of vectors.
    void (*copy)(strided_matrix<const float> from, std::int64_t rows, std::int64_t columns, float* to,
                 std::int64_t to_stride);

    /// The same from columns of dense bytes, which may start anywhere, and end within a word.
    void (*transpose_words)(dense_rows<const std::byte> from, std::int64_t columns, std::int64_t bytes, float* to,
                            std::int64_t to_stride);
    void (*interleave)(const interleave_args&);

    /// Adds the signed bytes of each column of words to its sum.
    void (*sum_columns)(const std::uint32_t* words, std::int64_t rows, std::int64_t width, std::int32_t* sums);

    /// The largest magnitude in each group of a row, or NaN. A group is whole vectors, unless it is the last.
    void (*find_magnitudes)(const float* from, std::int64_t count, std::int64_t group, float* magnitudes);

    /// to = round(from * multiplier), with one multiplier for each 2^group_bits. It pads to 64 bytes with zeros.
    void (*quantize)(const float* from, std::int64_t count, int group_bits, const float* multipliers, std::byte* to);
    void (*sum_groups)(const std::byte* from, std::int64_t count, std::int64_t group, bool is_signed, float* sums);
    void (*sum_float_groups)(const float* from, std::int64_t count, std::int64_t group, float* sums);
    void (*expand_values)(const expand_args&);

    /// Takes `count` bytes of each row, and then zeros up to a multiple of 64, or of a vector if it widens, and recodes
    /// them all. It may work in place, or widen the second half of each row of `to`.
    void (*recode)(dense_rows<const std::byte> from, std::int64_t rows, std::int64_t count, recoding how,
                   bool is_signed, dense_rows<std::byte> to);

    rescale_kernel rescale;
    void (*apply_post_op)(const post_op_args&);
};

PRIMLET_DECLARE_PER_TIER(helper_kernels, helpers)

/// Each 32 floats of a row give a cache line of each term, with zeros after the last. These strides count bytes.
struct split_rows_args {
    dense_rows<const float> from;
    std::int64_t rows;
    std::int64_t count;
    dense_rows<std::byte> to;
    std::int64_t term_stride;
    std::int64_t step_stride; ///< From each 32 floats to the next.
};

/// The helpers of the tiers that multiply terms.
struct split_helpers {
    void (*split_rows[max_terms])(const split_rows_args&); ///< By the number of terms, less one.

    /// Multiplies whole vectors of sums by a factor, and returns whether all are finite.
    bool (*remove_gain)(float* sums, std::int64_t count, float factor);
};

} // namespace primlet::cpu::gemm
