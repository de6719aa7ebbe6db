#pragma once

#include "gpu/cast_transpose/caster.hpp"

namespace primlet::gpu {

/// For any shape and strides. Each line of a tile is cut into packs where its own addresses are aligned. A thread takes
/// one pack, and two of the elements at the line's ends.
template <class Format, int Side>
struct ragged_kernel {
    static constexpr int width = 8;
    static constexpr int per_line = width; ///< Threads, so that there are enough for the ends.
    static constexpr int turns = 2;
    static constexpr int most_threads = Side * per_line / turns;
    static constexpr int least_blocks = 1280 / most_threads;
    static constexpr bool starts_late = true;
    static constexpr int pitch = Side + 4;
    using stored = stored_of<Format>;

    template <class T>
    struct tile_lines {
        /// Places along the line, which are negative if there is no such pack or element.
        struct share {
            T* start;
            int line;
            int first; ///< Of the pack.
            int ends[2];
        };

        [[nodiscard]] PRIMLET_DEVICE share find(int turn) const {
            const int line = (turn * most_threads + thread_index()) / per_line;
            const int slot = thread_index() % per_line;
            T* const start = corner + line * stride;
            const int own_length = line < count ? length : 0;
            const auto lead = static_cast<int>(-(reinterpret_cast<std::uintptr_t>(start) / sizeof(T)) % width);
            const int head = smaller(lead, own_length);
            const int body = (own_length - head) & -width;
            // The head and the tail are numbered as one run. That of a whole line fills the first access.
            const auto end = [&](int at) { return at < head ? at : at + body < own_length ? at + body : -1; };
            return {start, line, slot * width < body ? head + slot * width : -1, {end(slot), end(slot + per_line)}};
        }

        T* corner;
        std::int64_t stride;
        std::int64_t step;
        int count;
        int length;
    };

    PRIMLET_DEVICE void operator()(std::int64_t block) const {
        PRIMLET_SHARED std::uint8_t codes[Side * pitch];
        caster<Format, most_threads> cast{args};
        const square_tile<Side> tile{args, block};
        encode(cast, tile, codes);
        barrier();
        PRIMLET_NO_UNROLL
        for (int which = 0; which < 2; ++which)
            if (const cast_matrix& copy = which == 0 ? args.straight : args.crossed; copy.data != nullptr) {
                auto* const corner = tile.template corner_of<std::uint8_t>(copy);
                if (copy.row_stride == 1)
                    write<1, pitch>({corner, copy.column_stride, 1, tile.columns, tile.rows}, codes);
                else
                    write<pitch, 1>({corner, copy.row_stride, copy.column_stride, tile.rows, tile.columns}, codes);
            }
        cast.write_scalars(block);
    }

    PRIMLET_DEVICE void encode(caster<Format, most_threads>& cast, const square_tile<Side>& tile,
                               std::uint8_t* codes) const {
        const tile_lines<const stored> lines{tile.template corner_of<stored>(args.src), args.src.row_stride,
                                             args.src.column_stride, tile.rows, tile.columns};
        typename tile_lines<const stored>::share shares[turns];
        pack<stored, width> packs[turns];
        pack<stored, 2 * turns> ends;
        for_each_of<turns>([&](int turn) {
            const auto own = shares[turn] = lines.find(turn);
            packs[turn] = own.first < 0 ? pack<stored, width>::of(0)
                          : lines.step == 1
                              ? load_pack<width>(own.start + own.first)
                              : gather_pack<width>(own.start + own.first * lines.step, lines.step, width, stored{});
            for_each_of<2>(
                [&](int end) { ends[2 * turn + end] = own.ends[end] < 0 ? 0 : own.start[own.ends[end] * lines.step]; });
        });
        fp8_format{args.fp8, args.saturate}.with_encoder([&](auto encode_four) {
            const auto end_codes = bits_as<pack<std::uint8_t, 2 * turns>>(cast.encode(ends, encode_four));
            for_each_of<turns>([&](int turn) {
                const auto pack_codes = bits_as<pack<std::uint8_t, width>>(cast.encode(packs[turn], encode_four));
                const auto& own = shares[turn];
                if (own.first >= 0)
                    scatter_pack(codes + own.line * pitch + own.first, 1, width, pack_codes);
                for_each_of<2>([&](int end) {
                    if (own.ends[end] >= 0)
                        codes[own.line * pitch + own.ends[end]] = end_codes[2 * turn + end];
                });
            });
        });
    }

    /// The parameters say how the codes lie.
    template <int LineStride, int Step>
    PRIMLET_DEVICE static void write(const tile_lines<std::uint8_t>& lines, const std::uint8_t* codes) {
        for_each_of<turns>([&](int turn) {
            const auto own = lines.find(turn);
            const std::uint8_t* const line = codes + own.line * LineStride;
            if (own.first >= 0) {
                const auto bytes = gather_pack<width>(line + own.first * Step, Step, width, std::uint8_t{});
                lines.step == 1 ? store_pack(own.start + own.first, bytes)
                                : scatter_pack(own.start + own.first * lines.step, lines.step, width, bytes);
            }
            for_each_of<2>([&](int end) {
                if (own.ends[end] >= 0)
                    own.start[own.ends[end] * lines.step] = line[own.ends[end] * Step];
            });
        });
    }

    cast_args args;
};

} // namespace primlet::gpu
