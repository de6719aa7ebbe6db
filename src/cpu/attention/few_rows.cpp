#include "cpu/attention/few_rows.hpp"

#include "cpu/attention/f64_row.hpp"
#include "cpu/attention/row_lists.hpp"

namespace primlet::cpu::attention {

using std::int64_t;

few_rows::layout::layout(const head_sizes& sizes, int64_t key_heads)
    : query_pitch(pitch_of(sizes.size)), value_pitch(pitch_of(sizes.value_size)), rows(sizes.rows),
      row_floats(query_rows::padded(rows)), head_result_floats(2 * row_floats + rows * value_pitch),
      result_floats(key_heads * head_result_floats), queries(take(key_heads * rows * query_pitch)),
      slopes(take(key_heads * row_floats)), scores(take(key_heads * rows * key_block)), part(take(result_floats)),
      total(take(result_floats)), row_arrays(take(3 * row_floats)), mask(take(rows * key_block)),
      transposed_rows(take(2 * query_pitch)), transposed(take(query_pitch * transposed_keys)),
      block(take(cached_block::floats(sizes.size, sizes.value_size))),
      f64_row(take(f64_row_floats(sizes.size, sizes.value_size))) {}

/// The rows that one of the key heads serves.
class few_rows::group {
public:
    group(const few_rows& all, int64_t number)
        : index(number), heads(all.first_, all.first_.key_head + number),
          rows(all.work_.tools, heads, {0, heads.rows()}), all_(all), problem_(heads.problem), tools_(all.work_.tools),
          places_(all.places_), queries_(all.at(places_.queries + number * places_.rows * places_.query_pitch)),
          slopes_(all.at(places_.slopes + number * places_.row_floats)),
          scores_(all.at(places_.scores + number * places_.rows * key_block)) {}

    void read_queries() const {
        std::fill_n(queries_, rows.size() * places_.query_pitch, 0.0F);
        rows.read(problem_.query, {0, problem_.key.size}, tile::of(queries_, places_.query_pitch));
        tools_.scale(queries_, rows.size() * places_.query_pitch, problem_);
        rows.read_slopes(slopes_);
    }

    /// Returns the terms that it applied, which last until the next call for any head.
    score_terms weigh(const cached_block& block, const row_list& keys, const prefetch_list& prefetched,
                      float* results) const {
        weigh_args args{.queries = queries_,
                        .query_pitch = places_.query_pitch,
                        .rows = rows.size(),
                        .key = keys,
                        .prefetched = prefetched,
                        .terms = rows.terms_for(block.keys, slopes_, all_.at(places_.row_arrays)),
                        .scores = scores_,
                        .transposed = reinterpret_cast<std::byte*>(all_.at(places_.transposed)),
                        .transposed_rows = reinterpret_cast<const std::byte**>(all_.at(places_.transposed_rows)),
                        .result = all_.result_of(results, index),
                        .splits_sums = !problem_.invariant};
        args.terms.key_scales = block.key.scales;
        args.terms.value_scales = block.value.scales;
        if (all_.work_.mask.changes(heads, rows.queries(), block.keys)) {
            rows.read(problem_.mask, block.keys, tile::of(all_.at(places_.mask), key_block));
            args.terms.mask = {all_.at(places_.mask), 1, key_block, !problem_.mask.type.is_float()};
        }
        tools_.kernels.weigh_keys(args);
        return args.terms;
    }

    void sum_values(const row_list& values, const prefetch_list& prefetched, float* results) const {
        tools_.kernels.sum_values(scores_, rows.size(), values, prefetched, all_.result_of(results, index));
    }

    [[nodiscard]] bool is_spoilt(float* results) const {
        const partial_result own = all_.result_of(results, index);
        return !tools_.is_finite(tile::of(own.sums, 0), {1, rows.size()}) ||
               !tools_.is_finite(tile::of(own.values, own.pitch), {rows.size(), problem_.value.size});
    }

    [[nodiscard]] cached_block block_of(core::range keys) const {
        return {tools_, heads, keys, all_.at(places_.block)};
    }

    /// Both steps, on a copy of the block.
    void attend_copy(core::range keys, bool screens, float* results) const {
        cached_block block = block_of(keys);
        block.read_as_f32(false);
        if (screens)
            block.screen(INFINITY);
        row_addresses copy;
        copy.list(block.key.rows, {keys.size(), problem_.key.size});
        const score_terms terms = weigh(block, copy.of_head(0), {}, results);
        copy.list(block.value.rows, {keys.size(), problem_.value.size});
        sum_values(copy.of_head(0), {}, results);
        for (int64_t row = 0; block.is_screened() && row < rows.size(); ++row)
            if (block.taints(terms, keys, row))
                all_.result_of(results, index).sums[row] = NAN;
    }

    int64_t index;
    head_group heads;
    query_rows rows;

private:
    const few_rows& all_;
    const core::attention_problem& problem_;
    const toolkit& tools_;
    const layout& places_;
    float* queries_;
    float* slopes_;
    float* scores_;
};

template <class Visit>
void few_rows::for_each_group(Visit visit) const {
    for (int64_t index = 0; index < key_heads_; ++index)
        visit(group{*this, index});
}

partial_result few_rows::result_of(float* results, int64_t index) const {
    float* const own = results + index * places_.head_result_floats;
    return {own, own + places_.row_floats, own + 2 * places_.row_floats, places_.value_pitch};
}

core::range few_rows::shown_in(int64_t block) const {
    return work_.mask.shown(first_, {0, first_.queries()}, overlap(keys_in(block), first_.keys_seen()));
}

/// Each block that a query sees leaves its results at place_of(block), and then done() is called. The values are
/// prefetched while the keys are weighed, and the next keys while the values are summed.
template <class Place, class Done>
void few_rows::for_each_block(core::range blocks, Place place_of, Done done) const {
    const core::attention_problem& problem = work_.problem;
    for_each_group([](const group& own) { own.read_queries(); });

    // The block after the last is prefetched too, since it is most often this task's next.
    const auto shown_from = [&](int64_t block) {
        core::range keys{};
        for (; block <= blocks.end && keys.size() == 0; ++block)
            keys = shown_in(block);
        return keys;
    };
    const auto share_of = [&](const row_addresses& rows, const group& own) {
        return prefetches_ ? rows.share_of(own.index, key_heads_) : prefetch_list{};
    };
    const bool in_place = row_addresses::can_list(problem.key) && row_addresses::can_list(problem.value);
    row_addresses key_rows;
    row_addresses value_rows;
    core::range keys = shown_from(blocks.begin);
    key_rows.list(first_, problem.key, keys);
    while (keys.size() > 0 && keys.begin / key_block < blocks.end) {
        float* const results = place_of(keys.begin / key_block);
        const core::range next = shown_from(keys.begin / key_block + 1);
        if (in_place) {
            value_rows.list(first_, problem.value, keys);
            for_each_group([&](const group& own) {
                own.weigh(own.block_of(keys), key_rows.of_head(own.index), share_of(value_rows, own), results);
            });
            key_rows.list(first_, problem.key, next);
            for_each_group([&](const group& own) {
                own.sum_values(value_rows.of_head(own.index), share_of(key_rows, own), results);
            });
        } else {
            for_each_group([&](const group& own) { own.attend_copy(keys, false, results); });
        }
        // Looking at the keys first would take half as long as attending to them, so only a spoilt block is screened.
        if (work_.mask.hides_any(first_, {0, first_.queries()}, keys))
            for_each_group([&](const group& own) {
                if (own.is_spoilt(results)) [[unlikely]]
                    own.attend_copy(keys, true, results);
            });
        done();
        keys = next;
    }
}

void few_rows::start_total(float* total) const {
    std::fill_n(total, places_.result_floats, 0.0F);
    for (int64_t index = 0; index < key_heads_; ++index)
        std::fill_n(result_of(total, index).maxes, places_.row_floats, -FLT_MAX);
}

void few_rows::add(float* total, float* part) const {
    for (int64_t index = 0; index < key_heads_; ++index)
        work_.tools.kernels.merge_rows(result_of(total, index), result_of(part, index), first_.rows());
}

void few_rows::run() const {
    start_total(at(places_.total));
    for_each_block(
        blocks_of(first_.keys_seen()), [&](int64_t /*block*/) { return at(places_.part); },
        [&] { add(at(places_.total), at(places_.part)); });
    finish(at(places_.total));
}

void few_rows::attend(core::range blocks, float* results) const {
    for_each_block(
        blocks, [&](int64_t block) { return results + (block - blocks.begin) * places_.result_floats; }, [] {});
}

void few_rows::merge(core::range blocks, float* results, float* total, bool is_first) const {
    if (is_first)
        start_total(total);
    for (int64_t block = blocks.begin; block < blocks.end; ++block, results += places_.result_floats)
        if (shown_in(block).size() > 0)
            add(total, results);
}

void few_rows::finish(float* total) const {
    for_each_group([&](const group& own) {
        const partial_result result = result_of(total, own.index);
        own.rows.complete_sums(result.maxes, 1, result.sums, at(places_.row_arrays));
        work_.tools.kernels.divide_rows(result, own.rows.size());
        own.rows.write(tile::of(result.values, result.pitch), work_.problem.dst, work_.problem.value.size);
        own.rows.redo_in_f64(result.sums, at(places_.f64_row));
    });
}

} // namespace primlet::cpu::attention
