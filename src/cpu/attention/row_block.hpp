// A block of many rows of one group of heads. It takes each block of keys in turn, a strip of rows at a time.
#pragma once

#include "cpu/attention/drivers.hpp"
#include "cpu/attention/f64_row.hpp"
#include "cpu/attention/products.hpp"
#include "cpu/attention/query_rows.hpp"

namespace primlet::cpu::attention {

constexpr std::int64_t most_block_rows = 512;

/// It has room for either kind of products, since the scale of a call may rule out AMX.
struct row_block_layout : float_arena {
    row_block_layout(const toolkit& tools, const head_sizes& sizes)
        : query_floats(std::max(in_whole_steps(sizes.size), split_words(sizes.size, tools.terms.scores.weights_terms))),
          total_floats(in_whole_steps(sizes.value_size)), queries(take(sizes.rows * query_floats)),
          totals(take(sizes.rows * total_floats)), maxes(take(sizes.rows)), sums(take(sizes.rows)),
          slopes(take(sizes.rows)), row_arrays(take(3 * widest_strip)),
          keys(take(key_block *
                    std::max(odd_line_pitch(sizes.size), split_words(sizes.size, tools.terms.scores.src_terms)))),
          values(take(std::max(total_floats * odd_line_pitch(key_block),
                               key_block * split_words(sizes.value_size, tools.terms.values.src_terms)))),
          scores(take(key_block * widest_strip)), mask(take(key_block * widest_strip)),
          staged(take(widest_strip * in_whole_steps(std::max({sizes.size, sizes.value_size, key_block})))),
          block(take(cached_block::floats(sizes.size, sizes.value_size))),
          f64_row(take(f64_row_floats(sizes.size, sizes.value_size))) {}

    /// AMX takes so many rows or words at a time.
    static std::int64_t in_whole_steps(std::int64_t size) { return core::round_up(size, 16); }

    /// Of a row of so many terms.
    static std::int64_t split_words(std::int64_t size, int terms) {
        return core::round_up(size, step_depth) / 2 * terms;
    }

    std::int64_t query_floats;
    std::int64_t total_floats;
    std::int64_t queries; ///< A panel for each strip, as are the totals.
    std::int64_t totals;
    std::int64_t maxes;
    std::int64_t sums;
    std::int64_t slopes;
    std::int64_t row_arrays;
    std::int64_t keys;
    std::int64_t values;
    std::int64_t scores;
    std::int64_t mask;
    std::int64_t staged;
    std::int64_t block;
    std::int64_t f64_row;
};

template <class Products>
class row_block {
    using int64_t = std::int64_t;

public:
    row_block(const job& work, const head_group& heads, core::range rows, int64_t strip_rows,
              const row_block_layout& places, float* workspace, Products& products)
        : problem_(work.problem), tools_(work.tools), mask_(work.mask), heads_(heads), rows_(rows),
          strip_rows_(strip_rows), places_(places), workspace_(workspace), products_(products) {}

    void run() {
        for_each_strip([&](const strip& own) { start(own); });
        const core::range queries = query_rows{tools_, heads_, rows_}.queries();
        const core::range all_keys = heads_.keys_seen();
        for (auto [index, end] = blocks_of(heads_.keys_seen_by(queries)); index < end; ++index) {
            const core::range keys = needed_by(queries, overlap(keys_in(index), all_keys));
            if (keys.size() == 0)
                continue;
            cached_block block{tools_, heads_, keys, at(places_.block)};
            products_.take_block(block, mask_.hides_any(heads_, queries, keys));
            for_each_strip([&](const strip& own) { add_block(own, block); });
        }
        for_each_strip([&](const strip& own) { finish(own); });
    }

private:
    struct strip {
        query_rows rows;
        int64_t first; ///< Among the block's rows.
        int64_t width; ///< Whole vectors.
        float* queries;
        float* totals;
        float* maxes;
        float* sums;
        float* slopes;
    };

    [[nodiscard]] float* at(int64_t place) const { return workspace_ + place; }

    template <class Visit>
    void for_each_strip(Visit visit) const {
        for (int64_t done = 0; done < rows_.size(); done += strip_rows_) {
            const int64_t count = std::min(strip_rows_, rows_.size() - done);
            visit(strip{{tools_, heads_, {rows_.begin + done, rows_.begin + done + count}},
                        done,
                        tools_.panels.padded(count),
                        at(places_.queries + done * places_.query_floats),
                        at(places_.totals + done * places_.total_floats),
                        at(places_.maxes + done),
                        at(places_.sums + done),
                        at(places_.slopes + done)});
        }
    }

    /// These keys, without those at either end that none of the queries sees. They lose whole steps at their start, so
    /// that AMX sums the same keys together however the rows are cut.
    [[nodiscard]] core::range needed_by(core::range queries, core::range keys) const {
        const core::range shown = mask_.shown(heads_, queries, overlap(keys, heads_.keys_seen_by(queries)));
        return shown.size() > 0 ? core::range{shown.begin - (shown.begin - keys.begin) % step_depth, shown.end} : shown;
    }

    /// Copies some columns of a strip's rows of the query or the mask.
    [[nodiscard]] tile stage(const strip& own, const core::head_matrices& tensor, core::range columns,
                             primlet_type type) const {
        const tile copy{reinterpret_cast<std::byte*>(at(places_.staged)), {type}, columns.size(), 1};
        own.rows.read(tensor, columns, copy);
        return copy;
    }

    void start(const strip& own) const {
        products_.make_panel(stage(own, problem_.query, {0, problem_.key.size}, products_.query_type()),
                             own.rows.size(), own.queries);
        own.rows.read_slopes(own.slopes);
        std::fill_n(own.maxes, own.width, -FLT_MAX);
        std::fill_n(own.sums, own.width, 0.0F);
    }

    [[nodiscard]] mask_block mask_for(const strip& own, core::range keys) const {
        const core::head_matrices& mask = problem_.mask;
        float* const copy = at(places_.mask);
        if (mask.row_stride != 0 || (mask.head_stride != 0 && problem_.group > 1)) {
            tools_.panels.transpose(stage(own, mask, keys, PRIMLET_F32), {own.rows.size(), keys.size()}, copy);
            return {copy, own.width, 1, !mask.type.is_float()};
        }
        tools_.move(heads_.of_head(mask, 0, 0).from(0, keys.begin), tile::of(copy, 0), {1, keys.size()});
        return {copy, 1, 0, !mask.type.is_float()};
    }

    void add_block(const strip& own, const cached_block& block) {
        const core::range keys = needed_by(own.rows.queries(), block.keys);
        if (keys.size() == 0)
            return;
        const int64_t skipped = keys.begin - block.keys.begin;
        score_terms terms = own.rows.terms_for(keys, own.slopes, at(places_.row_arrays));
        terms.key_scales = block.key.scales != nullptr ? block.key.scales + skipped : nullptr;
        terms.value_scales = block.value.scales != nullptr ? block.value.scales + skipped : nullptr;
        if (mask_.changes(heads_, own.rows.queries(), keys))
            terms.mask = mask_for(own, keys);
        for (int64_t row = 0; block.is_screened() && row < own.rows.size(); ++row)
            if (block.taints(terms, keys, row))
                own.sums[row] = NAN;

        products_.add_block({own.queries, skipped, keys.size(), own.width, terms, at(places_.scores), own.maxes,
                             own.sums, own.totals, !has_totals_[own.first]},
                            at(places_.staged));
        has_totals_.set(own.first);
    }

    void finish(const strip& own) const {
        const int64_t columns = problem_.value.size;
        if (!has_totals_[own.first])
            std::fill_n(own.totals, columns * own.width, 0.0F);
        own.rows.complete_sums(own.maxes, products_.max_scale(), own.sums, at(places_.row_arrays));
        products_.divide(own.totals, own.width, own.sums);
        tools_.panels.transpose(tile::of(own.totals, own.width), {columns, own.rows.size()}, at(places_.staged));
        own.rows.write(tile::of(at(places_.staged), tools_.panels.padded(columns)), problem_.dst, columns);
        own.rows.redo_in_f64(own.sums, at(places_.f64_row));
    }

    const core::attention_problem& problem_;
    const toolkit& tools_;
    const mask_map& mask_;
    const head_group& heads_;
    core::range rows_;
    int64_t strip_rows_;
    const row_block_layout& places_;
    float* workspace_;
    Products& products_;
    std::bitset<most_block_rows> has_totals_; ///< By the first row of each strip.
};

} // namespace primlet::cpu::attention
