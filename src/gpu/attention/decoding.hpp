// Sequences with few queries. Blocks share the pieces of each cache, and a second kernel merges their results.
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

    [[nodiscard]] PRIMLET_DEVICE int record_floats() const { return 2 + args_.slice_columns; }

    /// That of the first piece, which the others follow.
    [[nodiscard]] PRIMLET_DEVICE float* record_of(int row, int slice) const {
        const std::int64_t first_row =
            ((place_ - args_.partials.first) * args_.key_heads + heads_.key_head * heads_.queries.size()) * args_.group;
        return args_.partials.records +
               ((first_row + row) * args_.slices + slice) * args_.partials.pieces * record_floats();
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

    PRIMLET_DEVICE void operator()(std::int64_t block) const {
        if (block >= working_blocks) {
            await_earlier_kernels();
            sweep_tokens(args, static_cast<int>(block - working_blocks), sweepers);
            return;
        }
        const std::int64_t key_head = take_digit(block, args.key_heads);
        const auto slice = static_cast<int>(take_digit(block, args.slices));
        const std::int64_t sequence = args.partials.first_sequence + take_digit(block, args.partials.sequences);
        const auto share = static_cast<int>(take_digit(block, shares));
        const int first_row = static_cast<int>(block) * few_rows;
        await_earlier_kernels();
        const head_group heads{args, sequence, key_head};
        const partial_records partials{args, heads};
        const row_tile own{heads, {first_row, smaller(first_row + few_rows, heads.queries.size() * args.group)}, slice};
        const span pieces = partials.grid.share(share, shares);
        if (!partials.has_turn() || own.rows.size() <= 0 || pieces.size() <= 0)
            return;
        const int first_piece = partials.grid.pieces().begin;
        tile_loop<Products>::run(
            args, own, partials.grid, pieces, [] {},
            [&](int piece, const row_sums<Products>& found) {
                for_each_of<2>([&](int half) {
                    const int row = first_row + Products::row(half);
                    if (row >= own.rows.end)
                        return;
                    float* const record =
                        partials.record_of(row, slice) + (piece - first_piece) * partials.record_floats();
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
        await_earlier_kernels();
        const head_group heads{args, sequence, key_head};
        const partial_records partials{args, heads};
        if (!partials.has_turn())
            return;
        const int room = args.queries.packed ? heads.queries.size() : smaller(args.queries.room, args.few_queries);
        for (auto query = static_cast<int>(block); query < room; query += stride) {
            const int row = query * args.group + head;
            if (query < heads.queries.size())
                merge(heads, partials, row, slice);
            else if (slice == 0 && thread_index() < 32)
                clear_row(args, heads.place_of_row(args, row));
        }
    }

    PRIMLET_DEVICE void merge(const head_group& heads, const partial_records& partials, int row, int slice) const {
        constexpr int held = tuning::merged_at_once;
        const float* const records = partials.record_of(row, slice);
        const int pieces = partials.grid.pieces().size();
        weight_sum weights;
        float sum = 0;
        for (int first = 0; first < pieces; first += held) {
            auto own_weights = pack<weight_sum, held>::of({});
            auto own_sums = pack<float, held>::of(0);
            for_each_of<held>([&](int index) {
                if (first + index < pieces) {
                    const float* const record = records + (first + index) * partials.record_floats();
                    own_weights[index] = bits_as<weight_sum>(load_pack<2>(record));
                    own_sums[index] = record[2 + thread_index()];
                }
            });
            for_each_of<held>(
                [&](int index) { sum = fold_piece(args, weights, own_weights[index])(sum, own_sums[index]); });
        }
        const row_place place = heads.place_of_row(args, row);
        const row_end end = end_of_row(args, place, weights);
        const float result = result_of(sum, end);
        if (any_in_block(!is_in_range(args, result))) {
            attend_in_f64(args, heads, row, slice);
            return;
        }
        store_result(args, place, slice * args.slice_columns + thread_index(), result);
        if (slice == 0 && thread_index() == 0)
            store_log_sum_exp(args, place, end.log_sum_exp);
    }

    attention_args args;
    int stride;
};

} // namespace primlet::gpu::attention
