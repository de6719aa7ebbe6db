// Sequences with few queries. Blocks share the pieces of each cache, and a second kernel merges their results.
//
// A short call takes as long as its chain of instructions and loads, so both kernels do what they can while the kernels
// ahead of them end.
#pragma once

#include "gpu/attention/results.hpp"
#include "gpu/attention/tile_loop.hpp"
#include "gpu/attention/tuning.hpp"

namespace primlet::gpu::attention {

/// A head group's part of the partial results.
class partial_records {
public:
    PRIMLET_DEVICE partial_records(const attention_args& args, const head_group& heads)
        : grid(args.pieces, heads.keys_seen_by(args, 0, heads.queries.size() - 1)), args_(args), heads_(heads),
          place_(args.partials.by_token ? heads.queries.begin : heads.sequence * args.few_queries) {}

    [[nodiscard]] PRIMLET_DEVICE bool has_turn() const {
        return heads_.queries.size() <= args_.few_queries && args_.partials.first <= place_ &&
               place_ < args_.partials.end;
    }

    /// That of the first piece, which the others follow.
    [[nodiscard]] PRIMLET_DEVICE float* record_of(int row, int slice) const {
        const std::int64_t first_row =
            ((place_ - args_.partials.first) * args_.key_heads + heads_.key_head * heads_.queries.size()) * args_.group;
        return args_.partials.records +
               ((first_row + row) * args_.slices + slice) * args_.partials.pieces * record_floats;
    }

    piece_grid grid;

private:
    const attention_args& args_;
    const head_group& heads_;
    std::int64_t place_;
};

/// Clears the packed tokens that belong to no sequence. If the offsets fall or overrun, that is all of them, and the
/// later kernels then write those sequences whose own offsets make sense.
PRIMLET_COLD void sweep_tokens(const attention_args& args, int sweeper, int sweepers) {
    const extent_list& list = args.queries;
    const auto offset = [&](std::int64_t index) { return load_index(list.entries, index * list.stride); };
    bool is_bad = false;
    for (std::int64_t index = thread_index(); index <= args.batch; index += block_threads())
        is_bad |= offset(index) < (index > 0 ? offset(index - 1) : 0) || offset(index) > list.room;
    is_bad = any_in_block(is_bad);
    if (is_bad)
        report(list.out_of_range);
    const span used = is_bad ? span{} : span{static_cast<int>(offset(0)), static_cast<int>(offset(args.batch))};
    const std::int64_t heads = args.key_heads * args.group;
    const int warps = block_threads() / 32;
    for (std::int64_t row = sweeper * warps + thread_index() / 32; row < (list.room - used.size()) * heads;
         row += std::int64_t{sweepers} * warps) {
        const auto unused = static_cast<int>(row / heads);
        clear_row(args, {0, row % heads, unused < used.begin ? unused : unused + used.size()});
    }
}

template <class Products>
struct decoding_kernel {
    static constexpr int most_threads = Products::threads;
    static constexpr int least_blocks = Products::least_blocks;
    static constexpr int shared_bytes = sizeof(typename tile_loop<Products>::storage);
    static constexpr bool waits_itself = true;
    static constexpr bool releases_itself = true;

    PRIMLET_DEVICE void operator()(std::int64_t block) const {
        timing start = block < early_blocks ? timing::early : timing::in_order;
        if (start == timing::in_order)
            wait();
        if (block >= working_blocks) {
            sweep_tokens(args, static_cast<int>(block - working_blocks), sweepers);
            return;
        }
        const std::int64_t key_head = take_digit(block, args.key_heads);
        const auto slice = static_cast<int>(take_digit(block, args.slices));
        const std::int64_t sequence = args.partials.first_sequence + take_digit(block, args.partials.sequences);
        const auto share = static_cast<int>(take_digit(block, shares));
        PRIMLET_NO_UNROLL
        for (int first_row = static_cast<int>(block) * few_rows;; start = timing::in_order) {
            auto heads = head_group::read(args, sequence, key_head, start);
            if (start == timing::early)
                heads = agreed(heads);
            if (!attend(heads, first_row, slice, share, start))
                continue;
            first_row += row_step;
            if (heads.queries.size() > args.few_queries || first_row >= heads.queries.size() * args.group)
                return;
        }
    }

    /// The merge starts only after this, so it may trust the lengths before it has waited itself.
    PRIMLET_DEVICE static void wait() {
        await_earlier_kernels();
        release_later_kernels();
    }

    /// Threads that read early may find different lengths, but must all reach the same barriers.
    PRIMLET_DEVICE static head_group agreed(head_group heads) {
        auto& shared = *reinterpret_cast<head_group*>(shared_memory());
        if (thread_index() == 0)
            shared = heads;
        barrier();
        heads = shared;
        barrier();
        return heads;
    }

    /// Returns false if what it read early has changed.
    [[nodiscard]] PRIMLET_DEVICE bool attend(const head_group& heads, int first_row, int slice, int share,
                                             timing start) const {
        const partial_records partials{args, heads};
        const row_tile own{heads, {first_row, smaller(first_row + few_rows, heads.queries.size() * args.group)}, slice};
        const span pieces = partials.grid.share(share, shares);
        const auto wait_and_compare = [&](auto has_page_changed) {
            wait();
            const given_extent queries{args.queries, heads.sequence, timing::in_order};
            const given_extent keys{args.keys, heads.sequence, timing::in_order};
            const bool has_moved = has_page_changed();
            return !queries.checked(args.queries, timing::in_order).equals(heads.queries) ||
                   !keys.checked(args.keys, timing::in_order).equals(heads.keys) || has_moved;
        };
        if (!partials.has_turn() || own.rows.size() <= 0 || pieces.size() <= 0)
            return start == timing::in_order || !wait_and_compare([] { return false; });

        const int first_piece = partials.grid.pieces().begin;
        float* const records[]{partials.record_of(first_row + Products::row(0), slice),
                               partials.record_of(first_row + Products::row(1), slice)};
        return tile_loop<Products>::run(
            args, own, partials.grid, pieces, start, wait_and_compare, [&](int piece, const row_sums<Products>& found) {
                for_each_of<2>([&](int half) {
                    if (first_row + Products::row(half) >= own.rows.end)
                        return;
                    float* const record = records[half] + (piece - first_piece) * record_floats;
                    if (Products::column(0) == 0)
                        store_pack<2>(record, {{found.weights[half].max, found.weights[half].sum}});
                    for_each_of<row_sums<Products>::count / 4>([&](int fragment) {
                        const int index = 4 * fragment + 2 * half;
                        store_pack<2>(record + 2 + Products::column(index),
                                      {{found.sums[index], found.sums[index + 1]}});
                    });
                });
            });
    }

    attention_args args;
    std::int64_t working_blocks;
    int row_step; ///< There are blocks for the usual number of queries, and they loop if a sequence has more.
    int early_blocks;
    int shares;
    int sweepers;
};

/// A block takes one slice of one head of every `stride`th query, with a thread for each column.
struct merge_kernel {
    static constexpr int most_threads = 128;
    static constexpr int shared_bytes = most_threads * sizeof(f64_key);
    static constexpr bool waits_itself = true;

    PRIMLET_DEVICE void operator()(std::int64_t block) const {
        const auto slice = static_cast<int>(take_digit(block, args.slices));
        const auto head = static_cast<int>(take_digit(block, args.group));
        const std::int64_t key_head = take_digit(block, args.key_heads);
        const std::int64_t sequence = args.partials.first_sequence + take_digit(block, args.partials.sequences);
        const auto heads = head_group::read(args, sequence, key_head, timing::early);
        const partial_records partials{args, heads};
        merge_queries(heads, partials, static_cast<int>(block), head, slice);
        await_earlier_kernels(); // Or this kernel could end before them.
    }

    PRIMLET_DEVICE void merge_queries(const head_group& heads, const partial_records& partials, int first_query,
                                      int head, int slice) const {
        if (!partials.has_turn())
            return;
        const int room = args.queries.packed ? heads.queries.size() : smaller(args.queries.room, args.few_queries);
        for (int query = first_query; query < room; query += stride) {
            const int row = query * args.group + head;
            if (query < heads.queries.size()) {
                merge(heads, partials, row, slice);
            } else if (slice == 0 && thread_index() < 32) {
                await_earlier_kernels();
                clear_row(args, heads.place_of_row(args, row));
            }
        }
    }

    PRIMLET_DEVICE void merge(const head_group& heads, const partial_records& partials, int row, int slice) const {
        constexpr int held = tuning::merged_at_once;
        const int column = slice * args.slice_columns + thread_index();
        const row_place place = heads.place_of_row(args, row);
        std::byte* const to =
            settled(place.address_in(args.dst) + column * args.dst.column_stride * args.dst.element_bytes);
        const float* record = settled(partials.record_of(row, slice));
        int left = partials.grid.pieces().size();
        await_earlier_kernels();

        auto weights = weight_sum::empty();
        float sum = 0;
        for (; left > 0; left -= held, record += held * record_floats) {
            auto own_weights = pack<weight_sum, held>::of(weight_sum::empty());
            auto own_sums = pack<float, held>::of(0);
            for_each_of<held>([&](int index) {
                if (index < left) {
                    own_weights[index] = bits_as<weight_sum>(load_pack<2>(record + index * record_floats));
                    own_sums[index] = (record + thread_index())[index * record_floats + 2];
                }
            });
            for_each_of<held / 4>([&](int four) {
                if (4 * four < left)
                    for_each_of<4>([&](int index) {
                        sum = fold_piece(args, weights, own_weights[4 * four + index])(sum, own_sums[4 * four + index]);
                    });
            });
        }
        const row_end end = end_of_row(args, place, weights);
        const float result = result_of(sum, end);
        if (column < args.dst.size)
            store_real({to, args.dst.elements.type}, 0, result);
        if (column == 0)
            store_log_sum_exp(args, place, end.log_sum_exp);
        if (any_in_block(!is_in_range(args, result)))
            attend_in_f64(args, heads, row, slice);
    }

    attention_args args;
    int stride;
};

} // namespace primlet::gpu::attention
