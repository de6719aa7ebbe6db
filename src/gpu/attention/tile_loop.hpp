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

    PRIMLET_DEVICE void fold(const attention_args& args, const row_sums& piece) {
        for_each_of<2>([&](int half) {
            const auto folded = fold_piece(args, weights[half], piece.weights[half]);
            for_each_index_of(half, [&](int index) { sums[index] = folded(sums[index], piece.sums[index]); });
        });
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
    pack<float, count> sums = pack<float, count>::of(0);
};

template <class Products>
class tile_loop {
    /// A tile's notes are written two tiles ahead, while slower warps may still be a tile behind.
    static constexpr int noted_tiles = 4;

public:
    struct storage {
        typename Products::storage operands;
        tile_notes notes[noted_tiles];
        const std::byte* query_rows[Products::rows];
    };

    /// Calls restart(), and then take(piece, its sums) for each of these pieces. It may do all that twice.
    template <class Restart, class Take>
    PRIMLET_DEVICE static void run(const attention_args& args, const row_tile& own, const piece_grid& grid, span pieces,
                                   Restart restart, Take take) {
        PRIMLET_NO_UNROLL
        for (int pass = 0; pass < 2; ++pass) {
            restart();
            tile_loop loop{args, own, grid.tiles_of_pieces(pieces), pass == 1};
            for (int piece = pieces.begin; piece < pieces.end; ++piece)
                take(piece, loop.sums_over(grid.tiles_of_pieces({piece, piece + 1})));
            if (!any_in_block(loop.needs_care_))
                break;
        }
    }

private:
    using sums_type = row_sums<Products>;

    PRIMLET_DEVICE static storage& shared() { return *reinterpret_cast<storage*>(shared_memory()); }
    PRIMLET_DEVICE static tile_notes& notes_of(int tile) { return shared().notes[tile & (noted_tiles - 1)]; }

    PRIMLET_DEVICE tile_loop(const attention_args& args, const row_tile& own, span tiles, bool is_careful)
        : args_(args), own_(own),
          seen_(own.heads.keys_seen_by(args, own.rows.begin / args.group, (own.rows.end - 1) / args.group)),
          end_(tiles.end), is_careful_(is_careful), terms_(args, own),
          products_(args, shared().operands, shared().query_rows, own.slice, is_careful) {
        if (thread_index() < 2 * tile_keys)
            note(tiles.begin * tile_keys + thread_index());
        if (const int row = own.rows.begin + thread_index(); thread_index() < Products::rows)
            shared().query_rows[thread_index()] =
                row < own.rows.end ? own.heads.place_of_row(args, row).address_in(args.query) : nullptr;
        barrier();
        products_.begin(tiles.begin, notes_of(tiles.begin), notes_after(tiles.begin));
    }

    [[nodiscard]] PRIMLET_DEVICE const tile_notes* notes_after(int tile) const {
        return tile + 1 < end_ ? &notes_of(tile + 1) : nullptr;
    }

    PRIMLET_DEVICE void note(int key) {
        if (const int tile = key / tile_keys; tile < end_)
            needs_care_ |= !note_key(args_, own_, key, seen_.has(key), is_careful_, notes_of(tile));
    }

    [[nodiscard]] PRIMLET_DEVICE sums_type sums_over(span tiles) {
        sums_type state;
        for (int tile = tiles.begin; tile < tiles.end; ++tile) {
            if (thread_index() < tile_keys)
                note((tile + 2) * tile_keys + thread_index());
            const tile_notes& notes = notes_of(tile);
            typename Products::own_scores scores = products_.scores(tile, notes, notes_after(tile));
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
    int end_;
    bool is_careful_;
    bool needs_care_ = false;
    score_terms<Products> terms_;
    Products products_;
};

} // namespace primlet::gpu::attention
