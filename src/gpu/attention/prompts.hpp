// Sequences with many queries. A block takes a tile of rows through all their keys.
#pragma once

#include "gpu/attention/results.hpp"
#include "gpu/attention/tile_loop.hpp"

namespace primlet::gpu::attention {

PRIMLET_COLD void store_four(const attention_args& args, row_place place, int column, pack<float, 4> results) {
    for_each_of<4>([&](int index) { store_result(args, place, column + index, results[index]); });
}

template <class Products>
struct prompt_kernel {
    static constexpr int most_threads = Products::threads;
    static constexpr int least_blocks = Products::least_blocks;
    static constexpr int shared_bytes = sizeof(typename tile_loop<Products>::storage);
    static constexpr int rows = Products::rows;

    /// A sequence's tiles are neighbours, so that they find its keys in L2. Its last rows, which see most, come first.
    PRIMLET_DEVICE void operator()(std::int64_t block) const {
        const std::int64_t key_head = take_digit(block, args.key_heads);
        const auto slice = static_cast<int>(take_digit(block, args.slices));
        const std::int64_t sequence = args.queries.packed ? owner_of_tile(block) : divide(block, padded_tiles).quotient;
        const auto heads = head_group::read(args, sequence, key_head, timing::in_order);
        const int row_count = heads.queries.size() * args.group;
        const std::int64_t tile = args.queries.packed ? first_tile_of(sequence, heads.queries.begin) +
                                                            (row_count + rows - 1) / rows - 1 - block
                                                      : (sequence + 1) * padded_tiles - 1 - block;
        if (tile < 0 || tile >= padded_tiles)
            return;
        const auto first_row = static_cast<int>(tile) * rows;
        if (!args.queries.packed && slice == 0) {
            const int end = smaller(first_row + rows, args.queries.room * args.group);
            for (int row = larger(first_row, row_count) + Products::warp(); row < end; row += most_threads / 32)
                clear_row(args, heads.place_of_row(args, row));
        }
        if (first_row < row_count && heads.queries.size() > args.few_queries)
            attend({heads, {first_row, smaller(first_row + rows, row_count)}, slice});
    }

    /// Packed sequences number their tiles from here, which leaves each enough.
    [[nodiscard]] PRIMLET_DEVICE std::int64_t first_tile_of(std::int64_t sequence, int offset) const {
        return offset * args.group / rows + sequence;
    }

    [[nodiscard]] PRIMLET_DEVICE std::int64_t owner_of_tile(std::int64_t tile) const {
        std::int64_t low = 0;
        for (std::int64_t high = args.batch; high - low > 1;) {
            const std::int64_t middle = (low + high) / 2;
            const std::int64_t offset = load_index(args.queries.entries, middle * args.queries.stride);
            const bool is_before =
                offset >= 0 && offset <= args.queries.room && first_tile_of(middle, static_cast<int>(offset)) <= tile;
            (is_before ? low : high) = middle;
        }
        return low;
    }

    PRIMLET_DEVICE void attend(const row_tile& own) const {
        const piece_grid grid{
            args.pieces, own.heads.keys_seen_by(args, own.rows.begin / args.group, (own.rows.end - 1) / args.group)};
        row_sums<Products> total;
        if (const span pieces = grid.pieces(); pieces.size() > 0) {
            // Few prompts have several pieces. An index that the compiler does not know keeps this out of registers.
            row_sums<Products> earlier[2];
            const auto take = [&](int piece, const row_sums<Products>& found) {
                total = piece == pieces.begin ? found : earlier[args.zero].folded(args, found);
                if (piece + 1 < pieces.end)
                    earlier[args.zero] = total;
            };
            tile_loop<Products>::run(
                args, own, grid, pieces, timing::in_order, [](auto /*has_page_changed*/) { return false; }, take);
        } else {
            total = row_sums<Products>::empty();
        }

        bool is_left[2];
        for_each_of<2>([&](int half) { is_left[half] = !store_row(own, total, half); });
        if (!any_in_block(is_left[0] || is_left[1]))
            return;
        PRIMLET_NO_UNROLL
        for (int row = 0; row < own.rows.size(); ++row)
            if (any_in_block((row == Products::row(0) && is_left[0]) || (row == Products::row(1) && is_left[1])))
                attend_in_f64(args, own.heads, own.rows.begin + row, own.slice);
    }

    /// Returns whether this thread's results are in range.
    [[nodiscard]] PRIMLET_DEVICE bool store_row(const row_tile& own, const row_sums<Products>& total, int half) const {
        const int row = own.rows.begin + Products::row(half);
        const row_place place = own.heads.place_of_row(args, row);
        const row_end end = end_of_row(args, place, total.weights[half]);

        // Neighbouring threads swap pairs, so that each has four columns in a row and stores cover whole sectors.
        constexpr int quads = Products::slice_columns / 16;
        const bool is_odd = (Products::lane() & 1) != 0;
        pack<pack<float, 4>, quads> results;
        bool are_in_range = true;
        for_each_of<2 * quads>([&](int turn) {
            const int index = turn / 2 * 8 + 2 * half + turn % 2;
            const float early = result_of(total.sums[index], end);
            const float late = result_of(total.sums[index + 4], end);
            const float taken = exchange(is_odd ? early : late, 1);
            results[turn / 2][turn % 2] = is_odd ? taken : early;
            results[turn / 2][turn % 2 + 2] = is_odd ? late : taken;
            are_in_range &= is_in_range(args, early) && is_in_range(args, late);
        });
        if (row >= own.rows.end)
            return true;

        const int first = own.slice * Products::slice_columns + (is_odd ? 8 : 0) + (Products::lane() & 2) * 2;
        if (args.dst.has_vectors)
            with_narrow_format(args.dst.elements.type, [&](auto format) {
                using stored = stored_of<decltype(format)>;
                auto* const to = settled(reinterpret_cast<stored*>(place.address_in(args.dst)) + first);
                for_each_of<quads>([&](int quad) {
                    pack<stored, 4> bits;
                    for_each_of<4>([&](int index) { bits[index] = format.encode(results[quad][index]); });
                    if (first + 16 * quad < args.dst.size)
                        store_pack(to + 16 * quad, bits);
                });
            });
        else
            for_each_of<quads>([&](int quad) { store_four(args, place, first + 16 * quad, results[quad]); });
        if (first == 0)
            store_log_sum_exp(args, place, end.log_sum_exp);
        return are_in_range;
    }

    attention_args args;
    std::int64_t padded_tiles; ///< For all the queries that there is room for.
};

} // namespace primlet::gpu::attention
