// src and dst, cut into equal boxes (see core/box_extents.hpp), so that narrow, ragged and unaligned ones move as well
// as any.
#pragma once

#include "gpu/arguments.hpp"

namespace primlet::gpu {

constexpr int box_threads = 512;
constexpr int box_elements = 4096;
constexpr int box_places = box_elements * 5 / 4; ///< In shared memory, with the padding.
constexpr int most_boxes_per_block = 64;

/// The axes of a box in one tensor's memory order, innermost first. None has an extent of 1.
struct box_order {
    struct axis {
        int extent;
        std::uint32_t reciprocal; ///< 2^32 / extent, rounded up.
        int stride;
        int pitch; ///< In shared memory.
    };

    int rank;
    axis along[PRIMLET_MAX_RANK];
};

/// Arrays of two are for src and dst. At an edge a box steps back and overlaps the one before, so
/// that a thread's addresses differ from box to box only by a constant.
struct boxes {
    struct axis {
        std::int64_t count;
        std::int64_t extent;
        std::int64_t last_start;
        std::int64_t strides[2];
    };

    int rank;
    axis along[PRIMLET_MAX_RANK]; ///< In the order in which boxes are numbered, fastest first.
    box_order orders[2];
    int volume;
    std::int64_t count;
    std::int64_t blocks; ///< Block b takes boxes b, b + blocks, and so on.
};

} // namespace primlet::gpu
