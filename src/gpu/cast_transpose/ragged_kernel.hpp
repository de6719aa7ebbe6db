#pragma once

#include "gpu/cast_transpose/caster.hpp"

namespace primlet::gpu {

/// For any shape and strides. A thread loads single elements down a column, which needs no alignment. The codes
/// then lie in shared memory both ways, and each line leaves it in words, shifted to where its own address is aligned.
template <class Format, int Side>
struct ragged_kernel {
    static constexpr int depth = Side / 4;
    static constexpr int most_threads = Side * Side / depth;
    static constexpr int least_blocks = (depth > 16 ? 1024 : 1536) / most_threads;
    static constexpr bool starts_late = true;
    static constexpr int words = Side / 4;
    static constexpr int pitch = words + 1; ///< A column spreads over the banks, and a shift has a word to spare.
    using stored = stored_of<Format>;
    using tile_codes = pack<std::uint32_t, Side * pitch>;

    struct tile_lines {
        std::uint8_t* corner;
        std::int64_t stride;
        int count;
        int length;
    };

    PRIMLET_DEVICE void operator()(std::int64_t block) const {
        PRIMLET_SHARED tile_codes by_rows;
        PRIMLET_SHARED tile_codes by_columns;
        caster<Format, most_threads> cast{args};
        const square_tile<Side> tile{args, block, args.rows < args.columns};
        const int column = thread_index() & (Side - 1);
        const int top = thread_index() / Side * depth;
        if (column < tile.columns && top < tile.rows) {
            const auto bits = gather_pack<depth>(settled(tile.template corner_of<stored>(args.src) +
                                                         (top * args.src.row_stride + column * args.src.column_stride)),
                                                 args.src.row_stride, tile.rows - top, stored{});
            pack<std::uint32_t, depth / 4> codes;
            fp8_format{args.fp8, args.saturate}.with_encoder([&](auto encoder) { codes = cast.encode(bits, encoder); });
            for_each_of<depth / 4>([&](int word) { by_columns[column * pitch + top / 4 + word] = codes[word]; });
            for_each_of<depth>([&](int row) {
                bytes_of(by_rows, top + row)[column] = static_cast<std::uint8_t>(codes[row / 4] >> row % 4 * 8);
            });
        }
        barrier();
        for_each_of<2>([&](int which) {
            const cast_matrix& copy = which == 0 ? args.straight : args.crossed;
            if (copy.data == nullptr)
                return;
            auto* const corner = tile.template corner_of<std::uint8_t>(copy);
            if (const bool is_down = copy.row_stride == 1; is_down || copy.column_stride == 1)
                write(is_down ? tile_lines{corner, copy.column_stride, tile.columns, tile.rows}
                              : tile_lines{corner, copy.row_stride, tile.rows, tile.columns},
                      is_down ? by_columns : by_rows);
            else
                for (int row = top; row < smaller(top + depth, tile.rows) && column < tile.columns; ++row)
                    corner[row * copy.row_stride + column * copy.column_stride] = bytes_of(by_rows, row)[column];
        });
        cast.write_scalars(block);
    }

    PRIMLET_DEVICE static std::uint8_t* bytes_of(tile_codes& codes, int line) {
        return reinterpret_cast<std::uint8_t*>(&codes[line * pitch]);
    }

    PRIMLET_DEVICE static int bytes_to_word(const std::uint8_t* start) {
        return static_cast<int>(-reinterpret_cast<std::uintptr_t>(start) % 4);
    }

    PRIMLET_DEVICE static void write(const tile_lines& lines, tile_codes& codes) {
        // A thread's lines are a multiple of 4 apart, so one shift serves them all.
        constexpr int spacing = most_threads / words;
        const int first = thread_index() / words;
        const int word = thread_index() & (words - 1);
        std::uint8_t* const start = lines.corner + first * lines.stride;
        const int shift = bytes_to_word(start);
        const int count = shift + 4 * word + 4 <= lines.length ? lines.count - first : 0;
        for_each_of<Side / spacing>([&](int turn) {
            const std::uint32_t* const pair = &codes[(first + turn * spacing) * pitch + word];
            if (turn * spacing < count)
                *reinterpret_cast<std::uint32_t*>(start + shift + 4 * word + turn * spacing * lines.stride) =
                    pick_bytes(pair[0], pair[1], 0x3210 + 0x1111 * shift);
        });
        if ((bytes_to_word(lines.corner) | lines.stride | lines.length) % 4 == 0)
            return;

        // The bytes before and after those words are numbered as one run, which has at most 6.
        for (int task = thread_index(); task < 4 * lines.count; task += most_threads) {
            std::uint8_t* const to = lines.corner + (task >> 2) * lines.stride;
            const int head = smaller(bytes_to_word(to), lines.length);
            const int body = (lines.length - head) & -4;
            for_each_of<2>([&](int half) {
                const int end = (task & 3) + 4 * half;
                if (const int at = end < head ? end : end + body; at < lines.length)
                    to[at] = bytes_of(codes, task >> 2)[at];
            });
        }
    }

    cast_args args;
};

} // namespace primlet::gpu
