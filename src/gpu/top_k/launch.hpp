#pragma once

#include "gpu/arguments.hpp"

namespace primlet::gpu {

constexpr int top_k_threads = 256;

/// The elements that a thread holds of a short row, and at most of a tile.
constexpr int top_k_round_held = 8;
constexpr int top_k_tile_held = 16;
constexpr int top_k_largest_tile = top_k_threads * top_k_tile_held;

/// A merge takes so many entries of a list in each block, and at most so many lists.
constexpr int top_k_merge_width = 32;

constexpr int top_k_digit_bits = 8;
constexpr int top_k_digits = 1 << top_k_digit_bits;

struct top_k_args {
    /// Those of core::top_k_problem.
    enum role : std::uint8_t { src, dst, indices };

    typed_pointer tensors[3];
    std::int64_t strides[3]; ///< Along the axis.
    axes<3> rows;
    std::int64_t first_row; ///< Of this batch.
    std::int64_t row_count;
    std::int64_t length;
    std::int64_t k;
    bool largest;
    std::int64_t early_blocks; ///< See machine::early_blocks.

    /// If the batch's rows have been narrowed, the index that each element of src had before. Otherwise null.
    const std::int64_t* origins;
};

/// For each row of a batch, lists of the best k of each `span` elements, best first. The last list may be short. If a
/// row has one list, that is the result, and goes to dst instead.
struct top_k_lists {
    std::uint32_t* keys;
    std::int64_t* indices;
    std::int64_t row_entries; ///< From one row's lists to the next's.
    std::int64_t span;
    std::int64_t room; ///< From one list to the next.
    std::int64_t count;
};

/// What the block for a part of a row knows of the row's k-th best key.
struct top_k_search {
    std::uint32_t prefix; ///< Its first digits.
    std::int64_t wanted;  ///< Of the elements with those digits.

    /// The elements of earlier parts with better digits, and with those.
    std::int64_t better_earlier;
    std::int64_t equal_earlier;
};

/// The parts of each row that is being narrowed.
struct top_k_parts {
    top_k_search* searches;
    std::uint32_t* counts; ///< Two sets of top_k_digits for each part.
    int count;
    std::int64_t length; ///< A multiple of top_k_largest_tile.
};

/// Writes the best k of each row, but does not sort them.
void launch_top_k_narrowing(native_stream queue, const top_k_args& args, const top_k_parts& parts);

/// `members` threads take each row.
void launch_top_k_rounds(native_stream queue, const top_k_args& args, int members);

/// A block makes each list. If it `bounds`, k is at most top_k_threads.
void launch_top_k_tiles(native_stream queue, const top_k_args& args, const top_k_lists& to, bool bounds);

void launch_top_k_merge(native_stream queue, const top_k_args& args, const top_k_lists& from, const top_k_lists& to);

} // namespace primlet::gpu
