// The contract between the attention drivers and a tier's kernels. Strides count elements.
#pragma once

#include "cpu/convert/float_rows.hpp"
#include "cpu/gemm/microkernel.hpp"
#include "cpu/gemm/splitting.hpp"
#include "cpu/runtime/tiers.hpp"

namespace primlet::cpu::attention {

/// Keys are taken in blocks of this many, counted from the first. That sets the order of every sum.
constexpr std::int64_t key_block = 128;

/// A block of a mask, in f32. Null for none.
struct mask_block {
    const float* values;
    std::int64_t key_stride;
    std::int64_t row_stride; ///< From one query or head to the next.
    bool is_boolean;
};

/// What turns the products of some rows of queries and some keys of one block into scores. Keys are numbered from the
/// first of those, and any array may be null.
struct score_terms {
    const float* key_scales;
    const float* value_scales; ///< They multiply the weights, once those are summed.
    float soft_cap;
    const float* slopes;
    const float* positions; ///< Of each row, from the start of the block.
    float first_key;        ///< Likewise.
    mask_block mask;
    const float* begins; ///< The keys that each row sees.
    const float* ends;
    std::int64_t common_begin; ///< The keys that all rows see.
    std::int64_t common_end;
};

constexpr std::int64_t widest_strip = 64;

/// Some keys of one block under a strip of many rows, each of which has a lane to itself.
struct strip_args {
    const float* queries;
    std::int64_t skipped_keys; ///< At the start of the block, in whole steps.
    std::int64_t keys;
    std::int64_t width;
    score_terms terms; ///< The mask's row stride is 0 or 1.
    float* scores;     ///< By [key][row].
    float* maxes;      ///< Over the blocks so far, as are the sums and the totals. Never -inf.
    float* sums;       ///< Of the weights. NaN once a score that counts has not been finite.
    float* totals;     ///< The weighted values, by [column][row].
    bool is_first;     ///< The totals hold nothing yet.
};

/// The same for a few rows, whose weighted values are padded with zeros to whole vectors.
struct partial_result {
    float* maxes;
    float* sums;
    float* values;
    std::int64_t pitch;
};

/// So many elements may be read of each row in a row_list, whatever its size.
constexpr std::int64_t least_row_size = 32;

/// At most so many keys are transposed at a time.
constexpr std::int64_t transposed_keys = 64;

/// The kernels take several rows at a time, so a row_list repeats its last one so often.
constexpr std::int64_t spare_rows = 64;

/// Dense rows that may lie anywhere.
struct row_list {
    const std::byte* const* rows;
    std::int64_t offset; ///< Each starts so many bytes after its address.
    std::int64_t count;
    std::int64_t size;
    std::int64_t bytes;
    primlet_type type;
};

/// The hardware follows each of several streams of prefetches on its own, and so reads faster than from one.
constexpr int prefetch_streams = 8;

/// Stream s has the bytes from first_byte to end_byte of each of `count` rows, from rows[s * spacing] on.
struct prefetch_list {
    const std::byte* const* rows;
    std::int64_t spacing;
    std::int64_t count;
    std::int64_t first_byte;
    std::int64_t end_byte;
};

/// Some keys of one block under a few rows.
struct weigh_args {
    const float* queries; ///< Scaled.
    std::int64_t query_pitch;
    std::int64_t rows;
    row_list key;
    prefetch_list prefetched;
    score_terms terms;                 ///< The mask's key stride is 1.
    float* scores;                     ///< Room for key_block for each row. It receives the weights.
    std::byte* transposed;             ///< Room for transposed_keys.
    const std::byte** transposed_rows; ///< Room for a pointer to each of its rows.
    partial_result result;             ///< It receives the maxes and the sums.
    bool splits_sums;                  ///< It may sum in another order than a strip does.
};

/// Those for strips and those for a few rows take the same steps in the same order, and so can give the same bits.
struct vector_kernels {
    /// Turns the products into weights, and merges their maxes and sums. It leaves a row of factors for the totals, and
    /// then one for the block's weighted values.
    void (*weigh_strip)(const strip_args&, float* factors);
    void (*merge_strip)(float* totals, const float* part, std::int64_t columns, std::int64_t width,
                        const float* factors);

    /// Multiplies the totals by a power of two, and divides them by their sums. A sum of 0 gives zeros. The sum becomes
    /// NaN if any quotient is NaN or beyond `largest`.
    void (*divide_strip)(float* totals, std::int64_t columns, std::int64_t width, float* sums, float gain,
                         float largest);

    void (*weigh_keys)(const weigh_args&);
    void (*sum_values)(const float* weights, std::int64_t rows, const row_list& values, const prefetch_list& prefetched,
                       const partial_result& result);
    void (*merge_rows)(const partial_result& total, const partial_result& part, std::int64_t rows);
    void (*divide_rows)(const partial_result& total, std::int64_t rows);

    bool (*is_finite)(const float* values, std::int64_t pitch, std::int64_t rows, std::int64_t columns);
};

using gemm::step_depth;

/// With the gains of both operands, the products of a larger key or value would soon overflow.
constexpr float huge_operand = 0x1p64F;

struct term_plan {
    [[nodiscard, gnu::always_inline]] int products() const { return scores.count + values.count; }

    gemm::term_products scores; ///< The keys are its src, and the queries its weights.
    gemm::term_products values; ///< The values are its src.
    float gain; ///< Of queries, keys and values. If it is 1, they are bf16 already. Weights always take term_gain.
};

struct split_args {
    float_rows from;
    std::int64_t rows;
    std::int64_t columns;
    int terms;
    float gain;
    float* to;
};

/// A block of keys and values, as terms.
struct split_block {
    term_plan terms;
    float* keys;
    std::int64_t size;
    float* values;
    std::int64_t value_size;

    /// One of these is the scale of the products, gains and all, and the other is 1. It is positive. It applies at once
    /// if the scores have terms, and otherwise for free as they become weights.
    float first_scale;
    float last_scale;
};

struct matrix_kernels {
    /// The shapes that the thread's registers had wait in `earlier`, which has room for 64 bytes.
    void (*claim)(void* earlier);
    void (*release)(const void* earlier);

    /// Makes the panel of a strip, whose width is 16 or 32.
    void (*split_queries)(const split_args&, std::int64_t width);

    /// These return false if anything may be NaN, or at least huge_operand.
    bool (*split_keys)(const split_args&);
    bool (*split_values)(const split_args&);

    /// Both products, and the softmax between them. The scores need room for twice key_block.
    void (*add_block)(const split_block&, const strip_args&);
};

PRIMLET_DECLARE_PER_TIER(vector_kernels, kernels)
PRIMLET_DECLARE_IN_TIER(avx512_amx, matrix_kernels, matrix)

} // namespace primlet::cpu::attention
