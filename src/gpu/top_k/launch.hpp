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

/// `members` threads take each row.
void launch_top_k_rounds(native_stream queue, const top_k_args& args, int members);

/// A block makes each list. If it `bounds`, k is at most top_k_threads.
void launch_top_k_tiles(native_stream queue, const top_k_args& args, const top_k_lists& to, bool bounds);

void launch_top_k_merge(native_stream queue, const top_k_args& args, const top_k_lists& from, const top_k_lists& to);

} // namespace primlet::gpu
