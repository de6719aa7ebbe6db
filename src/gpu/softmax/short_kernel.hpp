// Many rows of a few elements. A thread takes several, since finding one costs more than its arithmetic. The bits are
// those of whole_row_kernel.
#pragma once

#include "core/arithmetic.hpp"
#include "gpu/softmax/elements.hpp"
#include "gpu/softmax/math.hpp"

#include <algorithm>

namespace primlet::gpu {

/// For rows of up to `Held` elements of one type, which lie along two axes at most. If it `Stages`, the output is dense
/// matrices with the rows as their columns, and goes through shared memory. It sums as so many `Members` would.
template <class Format, class Tally, int Held, bool Stages, int Members = 1>
struct short_rows_kernel {
    using stored = stored_of<Format>;
    using cursor = run_cursor<std::int64_t, std::int64_t>;
    static constexpr int most_threads = 256;
    static constexpr int least_blocks = 4;
    static constexpr int inputs = Tally::is_backward ? 2 : 1;
    static constexpr int turns = std::clamp(16 / Held / inputs, 1, 4);
    static constexpr int most_rows = turns * most_threads;
    static constexpr int width = vector_bytes / sizeof(stored);

    explicit short_rows_kernel(const softmax_args& given)
        : args(given), block_rows(most_rows - static_cast<int>(Stages ? most_rows % given.strides[output] : 0)) {}

    PRIMLET_DEVICE void operator()(std::int64_t block) const {
        const auto rows = static_cast<int>(smaller<std::int64_t>(args.row_count - block * block_rows, block_rows));
        const auto length = static_cast<int>(args.length);
        const auto length_in = [&](int turn) { return turn * most_threads + thread_index() < rows ? length : 0; };

        cursor to{block * block_rows + thread_index(), args.rows.sizes[args.rows.rank - 1], most_threads};
        cursor from = to;
        pack<pack<pack<stored, Held>, inputs>, turns> bits;
        for_each_of<turns>([&](int turn) {
            for_each_of<inputs>([&](int which) {
                bits[turn][which] =
                    gather_pack<Held>(settled(start_of(which) + offset_of(from, which)), args.strides[which],
                                      length_in(turn), Format::encode(Tally::filler()));
            });
            from.advance();
        });

        if constexpr (Stages) {
            PRIMLET_SHARED aligned_words<(most_rows * Held + width) * sizeof(stored)> tile;
            const std::int64_t first = block * block_rows * length;
            const auto lead = static_cast<int>((args.first_in_sector + first) & (width - 1));
            auto* const staged = reinterpret_cast<stored*>(tile.word);
            for_each_of<turns>([&](int turn) {
                const int place = lead + static_cast<int>(offset_of(to, output) - first);
                scatter_pack(staged + place, static_cast<int>(args.strides[output]), length_in(turn),
                             results_of(bits[turn]));
                to.advance();
            });
            barrier();
            write_out(staged, start_of(output) + first - lead, lead, lead + rows * length);
        } else {
            for_each_of<turns>([&](int turn) {
                scatter_pack(settled(start_of(output) + offset_of(to, output)), args.strides[output], length_in(turn),
                             results_of(bits[turn]));
                to.advance();
            });
        }
    }

    [[nodiscard]] PRIMLET_DEVICE stored* start_of(int which) const {
        return reinterpret_cast<stored*>(args.tensors[which].data);
    }

    [[nodiscard]] PRIMLET_DEVICE std::int64_t offset_of(const cursor& row, int which) const {
        return row.run * args.rows.strides[0][which] + row.in_run * args.rows.strides[args.rows.rank - 1][which];
    }

    [[nodiscard]] PRIMLET_DEVICE pack<stored, Held> results_of(const pack<pack<stored, Held>, inputs>& bits) const {
        constexpr int each = Held / Members;
        pack<pack<pack<float, each>, inputs>, Members> values;
        Tally row{args.algorithm};
        for_each_of<Members>([&](int member) {
            for_each_of<inputs * each>([&](int at) {
                values[member][at / each][at % each] = Format::decode(bits[at / each][at % each * Members + member]);
            });
            if constexpr (!Tally::is_backward)
                row.start_from(row.max_with(values[member][input]));
        });
        for_each_of<Members>([&](int member) { row.add(values[member][input], values[member][inputs - 1]); });
        const float term = row.term_for(row.own_total());
        pack<stored, Held> results;
        for_each_of<Members>([&](int member) {
            const pack<float, each> y = row.results(values[member][input], values[member][inputs - 1], term);
            for_each_of<each>([&](int at) { results[at * Members + member] = Format::encode(y[at]); });
        });
        return results;
    }

    /// The elements from `begin` to `end`, between addresses that start a vector.
    PRIMLET_DEVICE static void write_out(const stored* from, stored* to, int begin, int end) {
        PRIMLET_NO_UNROLL
        for (int at = thread_index() * width; at < end; at += most_threads * width) {
            if (at >= begin && at + width <= end) {
                store_pack(to + at, load_pack<width>(from + at));
                continue;
            }
            PRIMLET_NO_UNROLL
            for (int single = at < begin ? begin : at; single < smaller(at + width, end); ++single)
                to[single] = from[single];
        }
    }

    softmax_args args;
    int block_rows; ///< Whole matrices, if it stages them.
};

template <class Format, class Tally>
void launch_short_rows(native_stream queue, const softmax_args& args) {
    const auto start = [&](const auto& kernel) {
        launch(queue, kernel, core::ceil_div(args.row_count, kernel.block_rows));
    };
    const auto [held, stages] = args.short_rows;
    if (held == 2)
        start(short_rows_kernel<Format, Tally, 2, false>{args});
    else if (held == 4)
        start(short_rows_kernel<Format, Tally, 4, false>{args});
    else if (!stages)
        start(short_rows_kernel<Format, Tally, 8, false>{args});
    else if (held == 8)
        start(short_rows_kernel<Format, Tally, 8, true>{args});
    else if (args.shape.members == 1)
        start(short_rows_kernel<Format, Tally, 16, true>{args});
    else
        start(short_rows_kernel<Format, Tally, 16, true, 2>{args});
}

} // namespace primlet::gpu
