#pragma once

#include "gpu/device/access.hpp"
#include "gpu/reorder/launch.hpp"

namespace primlet::gpu {

/// A thread loads single bytes down a column, which needs no alignment, and a column leaves shared memory in vectors.
/// L2 is slow to take parts of sectors, so each column's part begins where dst begins one, and tiles overlap.
struct byte_transpose_kernel {
    static constexpr int depth = sector_bytes; ///< So the overlap is whole threads.
    static constexpr int most_threads = byte_tile_rows * byte_tile_columns / depth;
    static constexpr int least_blocks = 2;
    static constexpr int pitch = byte_tile_rows / 4 + 1; ///< In words. A row spreads over the banks.
    static constexpr int vectors = byte_tile_rows / vector_bytes;

    PRIMLET_DEVICE void operator()(std::int64_t block) const {
        PRIMLET_SHARED pack<std::uint32_t, byte_tile_columns * pitch> tile;
        const division across = divide(block, args.tiles_across);
        const division down = divide(across.quotient, args.tiles_down);
        const auto matrix = offsets_of(args.matrices, down.quotient);
        const std::int64_t top = down.remainder * (byte_tile_rows - args.overlap) - args.overlap;
        const std::int64_t left = across.remainder * byte_tile_columns;
        const auto columns = static_cast<int>(smaller<std::int64_t>(args.columns - left, byte_tile_columns));
        const int first_row = down.remainder == 0 ? args.overlap : 0;
        const auto end_row = static_cast<int>(smaller<std::int64_t>(args.rows - top, byte_tile_rows));

        const int own_column = thread_index() & (byte_tile_columns - 1);
        const int own_row = thread_index() / byte_tile_columns * depth;
        if (own_column < columns && own_row >= first_row && own_row < end_row)
            load(args.src + (matrix[0] + (top + own_row) * args.src_stride + left + own_column), end_row - own_row,
                 &tile[own_column * pitch + own_row / 4]);
        barrier();

        const int place = (thread_index() & (vectors - 1)) * vector_bytes;
        if (place >= byte_tile_rows - args.overlap && down.remainder + 1 < args.tiles_down)
            return;
        PRIMLET_NO_UNROLL
        for (int column = thread_index() / vectors; column < columns; column += most_threads / vectors) {
            const std::int64_t start = matrix[1] + (left + column) * args.dst_stride + top;
            const auto address = reinterpret_cast<std::uintptr_t>(args.dst) + start;
            store(&tile[column * pitch], start, static_cast<int>(-address % sector_bytes) + place, first_row, end_row);
        }
    }

    PRIMLET_DEVICE void load(const std::uint8_t* from, int count, std::uint32_t* to) const {
        pack<std::uint32_t, depth> bytes;
        const auto load_where = [&](auto is_inside) {
            for_each_of<depth>([&](int row) {
                bytes[row] = is_inside(row) ? *from : 0;
                from = settled(from + args.src_stride);
            });
        };
        if (count >= depth)
            load_where([](int /*row*/) { return true; });
        else
            load_where([&](int row) { return row < count; });
        for_each_of<depth / 4>([&](int word) {
            to[word] = pick_bytes(pick_bytes(bytes[4 * word], bytes[4 * word + 1], 0x40),
                                  pick_bytes(bytes[4 * word + 2], bytes[4 * word + 3], 0x40), 0x5410);
        });
    }

    /// What lies from `first` to `end` of a column's vector at `row`. The column's row 0 is at `start` in dst.
    PRIMLET_DEVICE void store(const std::uint32_t* column, std::int64_t start, int row, int first, int end) const {
        if (row >= first && row + vector_bytes <= end) {
            const std::uint32_t* const from = column + (row >> 2);
            pack<std::uint32_t, 4> words;
            for_each_of<4>(
                [&](int word) { words[word] = pick_bytes(from[word], from[word + 1], 0x3210 + 0x1111 * (row & 3)); });
            return store_pack(settled(reinterpret_cast<std::uint32_t*>(args.dst + (start + row))), words);
        }
        for (int at = row < first ? first : row; at < smaller(row + vector_bytes, end); ++at)
            args.dst[start + at] = reinterpret_cast<const std::uint8_t*>(column)[at];
    }

    byte_transpose_args args;
};

} // namespace primlet::gpu
