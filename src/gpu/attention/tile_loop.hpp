// A block's way through its keys, which prompts and decoding share, so that a row can have the same bits in both.
//
// A hidden key has the weight 0, but 0 times NaN is NaN. So a block that finds a result that is not finite goes
// through its keys again, carefully: it reads such elements as zeros, and gives NaN to the rows that really see them.
#pragma once

#include "gpu/attention/pieces.hpp"
#include "gpu/attention/score_terms.hpp"
#include "gpu/device/group.hpp"

namespace primlet::gpu::attention {

/// A thread's part of two rows, over some keys.
template <class Layout>
struct row_sums {
    static constexpr int count = Layout::slice_columns / Layout::sharers / 2;

    PRIMLET_DEVICE static row_sums empty() {
        return {{weight_sum::empty(), weight_sum::empty()}, pack<float, count>::of(0)};
    }

    [[nodiscard]] PRIMLET_DEVICE row_sums folded(const attention_args& args, const row_sums& piece) const {
        row_sums total = *this;
        for_each_of<2>([&](int half) {
            const auto fold = fold_piece(args, total.weights[half], piece.weights[half]);
            for_each_index_of(half, [&](int index) { total.sums[index] = fold(sums[index], piece.sums[index]); });
        });
        return total;
    }

    [[nodiscard]] PRIMLET_DEVICE bool is_finite_in(int half) const {
        float nan_or_zero = weights[half].sum * 0;
        for_each_index_of(half, [&](int index) { nan_or_zero = std::fma(sums[index], 0.0F, nan_or_zero); });
        return nan_or_zero == 0;
    }

    template <class Visit>
    PRIMLET_DEVICE static void for_each_index_of(int half, Visit visit) {
        for_each_of<count / 2>([&](int own) { visit(own / 2 * 4 + 2 * half + own % 2); });
    }

    weight_sum weights[2];
    pack<float, count> sums;
};

template <class Products>
class tile_loop {
    /// Notes are written for two tiles at once, while those of the two before them are in use.
    static constexpr int noted_tiles = 4;

public:
    struct storage {
        typename Products::storage operands;
        tile_notes notes[noted_tiles];
        const std::byte* query_rows[Products::rows];
    };

    /// Calls take(piece, its sums) for each of these pieces, of which there is at least one. It may do all that twice.
    ///
    /// A block that starts `early` finds its first keys and prefetches them, and then calls wait(has_page_changed),
    /// which tells whether anything that it has read has changed since. If so, this returns false, and has taken
    /// nothing.
    template <class Wait, class Take>
    PRIMLET_DEVICE static bool run(const attention_args& args, const row_tile& own, const piece_grid& grid, span pieces,
                                   timing start, Wait wait, Take take) {
        PRIMLET_NO_UNROLL
        for (int pass = 0; pass < 2; ++pass) {
            const span tiles = grid.tiles_of_pieces(pieces);
            tile_loop loop{args, own, tiles.end, pass == 1};
            if (!loop.begin(tiles.begin, pass == 0 ? start : timing::in_order, wait))
                return false;
            int piece = pieces.begin;
            do
                take(piece, loop.sums_over(grid.tiles_of_pieces({piece, piece + 1})));
            while (++piece < pieces.end);
            if (!any_in_block(loop.needs_care_))
                break;
        }
        return true;
    }

private:
    using sums_type = row_sums<Products>;

    PRIMLET_DEVICE static storage& shared() { return *reinterpret_cast<storage*>(shared_memory()); }
    PRIMLET_DEVICE static tile_notes& notes_of(int tile) { return shared().notes[tile & (noted_tiles - 1)]; }

    PRIMLET_DEVICE tile_loop(const attention_args& args, const row_tile& own, int end, bool is_careful)
        : args_(args), own_(own),
          seen_(own.heads.keys_seen_by(args, own.rows.begin / args.group, (own.rows.end - 1) / args.group)), end_(end),
          is_careful_(is_careful), terms_(args, own),
          products_(args, shared().operands, shared().query_rows, own.slice, is_careful) {}

    template <class Wait>
    PRIMLET_DEVICE bool begin(int tile, timing start, Wait wait) {
        const int key = tile * tile_keys + thread_index();
        const bool notes = is_noted(key);
        first_ = tile;
        const std::int64_t page = notes ? note(key, start) : 0;
        if (const int row = own_.rows.begin + thread_index(); thread_index() < Products::rows)
            shared().query_rows[thread_index()] =
                row < own_.rows.end ? own_.heads.place_of_row(args_, row).address_in(args_.query) : nullptr;
        if (start == timing::early) {
            if (notes) {
                prefetch_row(args_.key, notes_of(key / tile_keys).key_rows[key % tile_keys]);
                prefetch_row(args_.value, notes_of(key / tile_keys).value_rows[key % tile_keys]);
            }
            const bool is_stale = wait([&] {
                return notes && seen_.has(key) &&
                       (page < 0 || own_.heads.place_of_key(args_, key, start).owner != page);
            });
            if (any_in_block(is_stale))
                return false;
        } else {
            barrier();
        }
        products_.begin(tile, notes_of(tile), notes_after(tile));
        return true;
    }

    PRIMLET_DEVICE static void prefetch_row(const matrices& tensor, const std::byte* row) {
        constexpr int line_bytes = 128;
        for_each_of<2>([&](int line) {
            if (row != nullptr && tensor.has_vectors && line * line_bytes < tensor.size * tensor.element_bytes)
                prefetch(row + line * line_bytes);
        });
    }

    [[nodiscard]] PRIMLET_DEVICE const tile_notes* notes_after(int tile) const {
        return tile + 1 < end_ ? &notes_of(tile + 1) : nullptr;
    }

    [[nodiscard]] PRIMLET_DEVICE bool is_noted(int key) const {
        return thread_index() < 2 * tile_keys && key < end_ * tile_keys;
    }

    /// Returns the key's page.
    PRIMLET_DEVICE std::int64_t note(int key, timing when) {
        const row_place place = seen_.has(key) ? own_.heads.place_of_key(args_, key, when) : row_place{};
        needs_care_ |=
            !note_key(args_, own_, key % tile_keys, place, seen_.has(key), is_careful_, notes_of(key / tile_keys));
        return place.owner;
    }

    [[nodiscard]] PRIMLET_DEVICE sums_type sums_over(span tiles) {
        auto state = sums_type::empty();
        for (int tile = tiles.begin; tile < tiles.end; ++tile) {

            const tile_notes& notes = notes_of(tile);
            typename Products::own_scores scores = products_.scores(tile, notes, notes_after(tile));
            if (const int key = (tile + 2) * tile_keys + thread_index(); ((tile - first_) & 1) == 0 && is_noted(key))
                note(key, timing::in_order);
            terms_.apply(scores, tile * tile_keys, notes, is_careful_);
            typename Products::all_scores weights = gathered(scores);
            take_weights(state, weights);
            if (is_given(args_.value_scales))
                for_each_of<tile_keys / 2>([&](int index) {
                    weights[index] *= notes.value_factors[index / 4 * 8 + 2 * (Products::lane() & 3) + index % 2];
                });
            products_.add_weighted(state.sums, weights, tile, notes);
        }
        for_each_of<sums_type::count>([&](int index) { state.sums[index] = Products::settled_sum(state.sums[index]); });
        for_each_of<2>([&](int half) {
            float& sum = state.weights[half].sum;
            sum += exchange(sum, 1);
            sum += exchange(sum, 2);
            needs_care_ |= terms_.has_row(half) && !state.is_finite_in(half);
        });
        return state;
    }

    /// Warps that share their rows each find the scores of some keys, and then all go on with all of them.
    PRIMLET_DEVICE static typename Products::all_scores gathered(const typename Products::own_scores& scores) {
        if constexpr (Products::sharers == 1) {
            return scores;
        } else {
            float* const own = shared().operands.exchanged() + 4 * Products::lane();
            for_each_of<Products::own_columns / 8>([&](int fragment) {
                const float* const first = &scores[4 * fragment];
                store_pack<4>(own + (Products::warp_column() / 8 + fragment) * 128,
                              {{first[0], first[1], first[2], first[3]}});
            });
            barrier();
            pack<pack<float, 4>, tile_keys / 8> all;
            for_each_of<tile_keys / 8>([&](int fragment) { all[fragment] = load_pack<4>(own + fragment * 128); });
            return bits_as<typename Products::all_scores>(all);
        }
    }

    /// One step of the online softmax. Each of a row's four threads keeps the sum of its own weights.
    PRIMLET_DEVICE void take_weights(sums_type& state, typename Products::all_scores& x) const {
        float kept[2];
        for_each_of<2>([&](int half) {
            weight_sum& row = state.weights[half];
            float max = row.max;
            for_each_of<tile_keys / 8>([&](int fragment) {
                max = std::fmax(max, std::fmax(x[4 * fragment + 2 * half], x[4 * fragment + 2 * half + 1]));
            });
            max = std::fmax(max, exchange(max, 1));
            max = std::fmax(max, exchange(max, 2));
            kept[half] = weight_of(args_, row.max, max);
            row = {max, row.sum * kept[half]};
            for_each_of<tile_keys / 8>([&](int fragment) {
                float* const pair = &x[4 * fragment + 2 * half];
                pair[0] = weight_of(args_, pair[0], max);
                pair[1] = weight_of(args_, pair[1], max);
                row.sum += pair[0] + pair[1];
            });
        });
        if (kept[0] != 1 || kept[1] != 1) // After the first tiles, a max seldom rises.
            for_each_of<sums_type::count>([&](int index) { state.sums[index] *= kept[index / 2 % 2]; });
    }

    const attention_args& args_;
    const row_tile& own_;
    span seen_;
    int first_ = 0;
    int end_;
    bool is_careful_;
    bool needs_care_ = false;
    score_terms<Products> terms_;
    Products products_;
};

} // namespace primlet::gpu::attention
