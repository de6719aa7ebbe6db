#pragma once

#include "gpu/arguments.hpp"

namespace primlet::gpu {

constexpr int select_threads = 256;
constexpr int select_tile = 16 * select_threads;

/// The packs in which the mask is counted, and in which it and src are then read.
constexpr int count_pack = 16;
constexpr int select_pack = 4;

struct select_sequence {
    const std::byte* data;
    axes<1> layout;
    int widest_pack; ///< That can be loaded whole.

    // Of the last two axes.
    std::int64_t columns;
    std::int64_t matrix; ///< How many elements they hold.
    std::int64_t column_stride;
    std::int64_t row_gap; ///< From one past the end of a row to the start of the next.
};

struct select_args {
    select_sequence src;
    select_sequence mask;
    std::int64_t elements;
    std::int64_t chunk; ///< Elements for each block: whole tiles.
    std::int64_t chunks;
    std::int64_t* chunk_counts; ///< Null if there is one chunk.
    std::byte* dst;
    std::int64_t dst_stride;
    std::int64_t capacity;
    std::int64_t* count;
};

void launch_select(native_stream queue, const select_args& args, int element_bytes);

} // namespace primlet::gpu
