// What attention's kernels are given. A row is one head of one query, and a block takes rows that share a key head.
#pragma once

#include "core/fp8.hpp"
#include "gpu/arguments.hpp"

namespace primlet::gpu::attention {

/// Keys are taken in tiles of so many, at fixed positions.
constexpr int tile_keys = 64;

/// The most keys, and the most rows for a key head, so that positions fit in an int.
constexpr int longest = 1 << 30;

/// The rows of a decoding block.
constexpr int few_rows = 16;

/// As core::head_matrices. Its type is 0 if it is absent.
struct matrices {
    typed_pointer elements;
    std::int64_t batch_stride;
    std::int64_t head_stride;
    std::int64_t row_stride;
    std::int64_t column_stride;
    int element_bytes;
    int size;         ///< Of a row.
    bool has_vectors; ///< Each row is whole, aligned vectors, and a multiple of 8 elements.
    core::fp8_format fp8;
};

/// Each sequence's length or, if they are `packed`, its offset. With neither, its type is 0 and each fills the room.
struct extent_list {
    typed_pointer entries;
    std::int64_t stride;
    int room;
    bool packed;
    fault out_of_range;
};

struct page_table {
    typed_pointer entries;
    std::int64_t batch_stride;
    std::int64_t stride;
    std::int64_t pages;
    int page_size;
    fault out_of_range;
};

/// How keys are cut into pieces, each with its own max and sums. See pieces.hpp.
struct piece_rule {
    int shift;
    int bits;
    bool is_absolute; ///< They follow from positions alone, and not from a sequence's length.
};

/// It has room for the widest slice.
constexpr int record_floats = 2 + 128;

/// Where decoding blocks leave a record for each piece of each slice of each row: its max, its sum, and the slice.
struct partial_results {
    float* records;
    int pieces;
    bool by_token;      ///< A query's place is its packed token. Otherwise each sequence has few_queries places.
    std::int64_t first; ///< The sequences whose first places are in this range have their turn.
    std::int64_t end;
    std::int64_t first_sequence; ///< They are among these.
    std::int64_t sequences;
};

struct attention_args {
    matrices query;
    matrices key;
    matrices value;
    matrices dst;
    matrices key_scales;
    matrices value_scales;
    matrices mask;
    matrices alibi_slopes;
    matrices sinks;
    matrices log_sum_exp;
    extent_list queries;
    extent_list keys;
    page_table table;
    std::int64_t batch;
    std::int64_t key_heads;
    int group;
    int keys_before;
    int keys_after;
    bool counts_from_first_key;
    double scale;
    float soft_cap;

    /// If so, scores are scaled as they are made. Otherwise `scale` joins the exponent, which saves a multiplication.
    bool scales_first;
    float score_unit;  ///< What is then left of the scale.
    float largest;     ///< The largest finite value of dst's type.
    int weight_terms;  ///< On tensor cores, a weight is the sum of so many 16-bit numbers.
    int slice_columns; ///< A block makes one slice of dst's columns.
    int slices;
    bool fills_tiles; ///< Queries, keys and values are 16-bit vectors, and exactly as wide as the kernel's tiles.
    int zero;         ///< The compiler cannot know that it is.
    int few_queries;  ///< A sequence with at most so many is decoding.
    piece_rule pieces;
    partial_results partials;
};

/// Which kernels make the two products.
struct product_kind {
    primlet_type type; ///< bf16 or f16 on tensor cores, or f32 with FMA.
    int head_size;     ///< The room that tensor cores have for a key: 64, 128 or 256.
};

constexpr int slice_columns_of(product_kind kind) {
    return kind.type != PRIMLET_F32 && kind.head_size == 64 ? 64 : 128;
}

/// The shared memory that the largest block of this kind needs.
int shared_bytes_of(product_kind kind);

struct decoding_blocks {
    int shares;     ///< So many divide the pieces of each tile of rows.
    int sweepers;   ///< So many more clear the packed tokens of no sequence.
    int most_early; ///< So many may start before the earlier kernels have ended.
};

/// Launches both kernels, for one turn.
void launch_decoding(native_stream queue, const attention_args& args, product_kind kind, decoding_blocks blocks);
void launch_prompts(native_stream queue, const attention_args& args, product_kind kind);

} // namespace primlet::gpu::attention
