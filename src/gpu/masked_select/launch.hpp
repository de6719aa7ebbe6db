#pragma once

#include "gpu/arguments.hpp"

namespace primlet::gpu {

constexpr int select_threads = 256;

/// The flags of a tile that a thread takes. Many spread the cost of the tile's scan, and few end a small call sooner.
constexpr int many_flags = 32;
constexpr int few_flags = 8;

struct select_mask {
    const std::uint8_t* data;
    axes<1> layout;
    int widest_pack; ///< That can be loaded whole: 1, 4 or vector_bytes.

    // Of the last two axes.
    std::int64_t columns;
    std::int64_t matrix; ///< How many flags they hold.
    std::int64_t column_stride;
    std::int64_t row_gap; ///< From one past the end of a row to the start of the next.
    std::int64_t
        span; ///< From the first flag to one past the last, if they are dense rows in rising order. Otherwise 0.
};

struct select_args {
    const std::byte* src;
    axes<1> src_layout;
    bool src_is_dense;
    int element_bytes;
    select_mask mask;
    std::int64_t flags;
    std::int64_t run;     ///< Elements that each flag stands for, where the mask is broadcast along the last axis.
    std::int64_t repeats; ///< Of the mask, where it is broadcast along the first.
    std::int64_t joined_repeats; ///< So many make up the flags, which are then a period. The last may be cut short.
    std::int64_t chunk;          ///< Flags: whole tiles.
    std::int64_t chunks;
    std::int64_t shares;        ///< Blocks for each chunk. All list its flags, and each copies a part.
    std::int64_t* chunk_counts; ///< Null if there is one chunk.
    std::byte* dst;
    std::int64_t dst_stride;
    std::int64_t capacity;
    std::int64_t* count;
    int fused; ///< The caller's elements in each of these.
};

void launch_select(native_stream queue, const select_args& args, int thread_flags);

} // namespace primlet::gpu
