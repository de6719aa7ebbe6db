// Second passes that move whole packs where the first took single elements. They have no sum whose order must hold, so
// their packs start wherever the output reaches a sector. The elements before and after them go singly.
#pragma once

#include "core/arithmetic.hpp"
#include "gpu/softmax/elements.hpp"
#include "gpu/softmax/math.hpp"

#include <numeric>

namespace primlet::gpu {

struct loose_ends {
    int before;
    int after;
};

/// Of a dense run, at this index of the first axis of rows.
template <class Format>
PRIMLET_DEVICE loose_ends ends_of(const softmax_args& args, std::int64_t index, std::int64_t length) {
    constexpr int bytes = sizeof(stored_of<Format>);
    const auto before =
        static_cast<int>(-(args.first_in_sector + index * args.rows.strides[0][output]) & (sector_bytes / bytes - 1));
    return {before, static_cast<int>((length - before) & (vector_bytes / bytes - 1))};
}

/// For dense rows of a ragged length.
template <class Format, class Tally>
struct ragged_apply_kernel {
    using body = packed_elements<Format, most_held(4, Tally::is_backward)>;
    using end = softmax_elements<float, 1, 1, Format>;
    static constexpr int most_threads = softmax_piece_threads;
    static constexpr int least_blocks = 2;

    PRIMLET_DEVICE void operator()(std::int64_t block) const {
        const typename Tally::members all{args.shape};
        const auto [row, piece] = divide(args.row_count * pieces - 1 - block, pieces);
        const auto [before, after] = ends_of<Format>(args, row, args.length);
        const body own{args, row, before + piece * args.shape.members * body::count, all.member(), after};
        const loaded<body, Tally> held{own};
        const statistic<float> whole = statistic_of<float, Tally>(args, all, row, args.shape.members);
        const Tally math{args.algorithm};
        const float term = math.term_for(whole.sum);
        const auto apply = [&](const auto& elements, auto values) {
            math.shift(values.x, whole.max);
            elements.store(output, math.results(values.x, values.g, term));
        };
        apply(own, held);
        if (piece == 0 && all.member() < before + after) {
            const end single{args, row, all.member() < before ? 0 : args.length - after - before, all.member()};
            apply(single, loaded<end, Tally>{single});
        }
    }

    softmax_args args;
    std::int64_t pieces;
};

/// For rows that are the columns of dense matrices. A matrix is cut into lines that are a multiple of its width and of
/// a sector, so that all the packs down a line's column belong to the same rows. A block takes a tile of the lines.
template <class Format, class Tally>
struct column_apply_kernel {
    using stored = stored_of<Format>;
    static constexpr int most_threads = 256; ///< And the elements across a tile.
    static constexpr int least_blocks = 3;
    static constexpr int width = vector_bytes / sizeof(stored);
    static constexpr int inputs = Tally::is_backward ? 2 : 1;
    static constexpr int turns = 8 / inputs;
    static constexpr int tile_lines = width * turns;

    /// As words, or each 16-bit element would take a register.
    template <int Width>
    using input_bits = pack<aligned_words<Width * sizeof(stored)>, inputs>;

    struct factors {
        float max;
        float term;
    };

    explicit column_apply_kernel(const softmax_args& given)
        : args(given), columns(given.strides[output]), matrices(given.row_count / columns) {
        // The last tile of a line may be nearly empty, so a line has several, unless the matrix is too small.
        const std::int64_t least_line = std::lcm(columns, std::int64_t{sector_bytes / sizeof(stored)});
        const std::int64_t wanted = std::min<std::int64_t>(args.length * columns / tile_lines, 8 * most_threads);
        line = least_line * std::max<std::int64_t>(wanted / least_line, 1);
        tiles_across = core::ceil_div(line, most_threads);
        blocks = tiles_across * matrices * core::ceil_div(args.length * columns, line * tile_lines);
    }

    PRIMLET_DEVICE void operator()(std::int64_t block) const {
        // Backwards, to start with what the first pass has left in L2.
        const division across = divide(blocks - 1 - block, tiles_across);
        const division down = divide(across.quotient, matrices);
        const std::int64_t matrix = down.remainder;
        const std::int64_t elements = args.length * columns;
        const auto [before, after] = ends_of<Format>(args, matrix, elements);
        const int in_tile = thread_index() * width & (most_threads - 1);
        const std::int64_t left = across.remainder * most_threads;
        const std::int64_t first =
            before + (down.quotient * tile_lines + thread_index() * width / most_threads) * line + left + in_tile;
        const std::int64_t room = left + in_tile < line ? elements - after - first : 0;
        const std::int64_t step = width * line;

        pack<input_bits<width>, turns> bits;
        for_each_of<turns>([&](int turn) {
            bits[turn] = turn * step < room ? load<width>(matrix, first + turn * step) : input_bits<width>{};
        });

        PRIMLET_SHARED pack<factors, most_threads> shared;
        shared[thread_index()] = factors_at(matrix, before + left + thread_index());
        barrier();
        pack<factors, width> own;
        for_each_of<width>([&](int lane) { own[lane] = shared[in_tile + lane]; });
        for_each_of<turns>([&](int turn) {
            if (turn * step < room)
                apply(matrix, first + turn * step, bits[turn], own);
        });

        if (down.quotient == 0 && left == 0 && thread_index() < before + after) {
            const std::int64_t single = thread_index() + (thread_index() < before ? 0 : elements - after - before);
            apply(matrix, single, load<1>(matrix, single), pack<factors, 1>::of(factors_at(matrix, single)));
        }
    }

    [[nodiscard]] PRIMLET_DEVICE stored* at(int which, std::int64_t matrix, std::int64_t place) const {
        return settled(reinterpret_cast<stored*>(args.tensors[which].data) + matrix * args.rows.strides[0][which] +
                       place);
    }

    template <int Width>
    [[nodiscard]] PRIMLET_DEVICE input_bits<Width> load(std::int64_t matrix, std::int64_t place) const {
        input_bits<Width> bits;
        for_each_of<inputs>([&](int which) {
            bits[which] = bits_as<aligned_words<Width * sizeof(stored)>>(load_pack<Width>(at(which, matrix, place)));
        });
        return bits;
    }

    [[nodiscard]] PRIMLET_DEVICE factors factors_at(std::int64_t matrix, std::int64_t place) const {
        const statistic<float> whole = statistic_of<float, Tally>(
            args, typename Tally::members{{1, 1, 1}}, matrix * columns + divide(place, columns).remainder, 1);
        return {whole.max, Tally{args.algorithm}.term_for(whole.sum)};
    }

    template <int Width>
    PRIMLET_DEVICE void apply(std::int64_t matrix, std::int64_t place, const input_bits<Width>& bits,
                              const pack<factors, Width>& own) const {
        const Tally math{args.algorithm};
        const auto decoded = [&](int which, int lane) {
            return pack<float, 1>::of(Format::decode(bits_as<pack<stored, Width>>(bits[which])[lane]));
        };
        pack<stored, Width> results;
        for_each_of<Width>([&](int lane) {
            pack<float, 1> x = decoded(input, lane);
            math.shift(x, own[lane].max);
            results[lane] = Format::encode(math.results(x, decoded(inputs - 1, lane), own[lane].term)[0]);
        });
        store_pack(at(output, matrix, place), results);
    }

    softmax_args args;
    std::int64_t columns;
    std::int64_t matrices;
    std::int64_t line;
    std::int64_t tiles_across;
    std::int64_t blocks;
};

} // namespace primlet::gpu
