#pragma once

#include "gpu/device/access.hpp"
#include "gpu/reorder/launch.hpp"

namespace primlet::gpu {

/// A thread loads single bytes down a column, which needs no alignment, and a column leaves shared memory in words.
/// L2 is slow to take parts of sectors, so each column of a tile is moved up to where dst begins one.
struct byte_transpose_kernel {
    static constexpr int depth = 32;
    static constexpr int most_threads = byte_tile_rows * byte_tile_columns / depth;
    static constexpr int least_blocks = 2;
    static constexpr int words = byte_tile_rows / 4;
    static constexpr int pitch = words + 1; ///< A row spreads over the banks, and a shift has a word to spare.

    PRIMLET_DEVICE void operator()(std::int64_t block) const {
        PRIMLET_SHARED pack<std::uint32_t, byte_tile_columns * pitch> tile;
        const division across = divide(block, args.tiles_across);
        const division down = divide(across.quotient, args.tiles_down);
        const auto matrix = offsets_of(args.matrices, down.quotient);
        const std::int64_t top = down.remainder * (byte_tile_rows - args.overlap) - args.overlap;
        const std::int64_t left = across.remainder * byte_tile_columns;
        const auto columns = static_cast<int>(smaller<std::int64_t>(args.columns - left, byte_tile_columns));

        // The first tile's overlap lies above the matrix, and is one thread's depth.
        const int first_row = down.remainder == 0 ? args.overlap : 0;
        const auto end_row = static_cast<int>(smaller<std::int64_t>(args.rows - top, byte_tile_rows));
        const int own_column = thread_index() & (byte_tile_columns - 1);
        const int own_row = thread_index() / byte_tile_columns * depth;
        if (own_column < columns && own_row >= first_row && own_row < end_row) {
            const std::uint8_t* from = args.src + matrix[0] + (top + own_row) * args.src_stride + left + own_column;
            pack<std::uint32_t, depth> bytes;
            for_each_of<depth>([&](int row) {
                bytes[row] = row < end_row - own_row ? *from : 0;
                from = settled(from + args.src_stride);
            });
            for_each_of<depth / 4>([&](int word) {
                tile[own_column * pitch + own_row / 4 + word] =
                    pick_bytes(pick_bytes(bytes[4 * word], bytes[4 * word + 1], 0x40),
                               pick_bytes(bytes[4 * word + 2], bytes[4 * word + 3], 0x40), 0x5410);
            });
        }
        barrier();

        const int place = (thread_index() & (words - 1)) * 4;
        if (place >= byte_tile_rows - args.overlap)
            return;
        PRIMLET_NO_UNROLL
        for (int column = thread_index() / words; column < columns; column += most_threads / words) {
            const std::int64_t start = matrix[1] + (left + column) * args.dst_stride + top;
            const auto to_sector =
                static_cast<int>(-(reinterpret_cast<std::uintptr_t>(args.dst) + start) % sector_bytes);
            const int row = to_sector + place;
            const std::uint32_t* const pair = &tile[column * pitch + row / 4];
            const std::uint32_t word = pick_bytes(pair[0], pair[1], 0x3210 + 0x1111 * (row & 3));
            if (row >= first_row && row + 4 <= end_row)
                *reinterpret_cast<std::uint32_t*>(args.dst + (start + row)) = word;
            else if (row + 4 > first_row && row < end_row)
                for_each_of<4>([&](int byte) {
                    if (row + byte >= first_row && row + byte < end_row)
                        args.dst[start + row + byte] = static_cast<std::uint8_t>(word >> 8 * byte);
                });
        }
    }

    byte_transpose_args args;
};

} // namespace primlet::gpu
