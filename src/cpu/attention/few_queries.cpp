// Each block of keys gives a partial result for every query and head of its group. Those are merged in order, whichever
// tasks made them.
#include "cpu/attention/drivers.hpp"
#include "cpu/attention/non_finite.hpp"

namespace primlet::cpu::attention {
namespace {

using core::ceil_div;
using core::round_up;
using std::int64_t;

/// With fewer groups of heads than this for each task, counting each query, the tasks share the keys of each.
constexpr int64_t least_groups_per_task = 4;

struct workspace_layout : float_arena {
    explicit workspace_layout(const head_sizes& sizes)
        : query_pitch(round_up(sizes.size, 16)), result_pitch(round_up(sizes.value_size, 16)),
          block_floats(sizes.group * (partial_header + result_pitch)),
          group_floats(block_floats * ceil_div(sizes.keys, key_block)), queries(take(sizes.group * query_pitch)),
          scores(take(sizes.group * key_block)), mask(take(sizes.group * key_block)),
          keys(take(screened_block::floats(sizes.size, sizes.value_size))), values(keys + key_block * sizes.size),
          results(take(sizes.group * result_pitch)), f64_row(take(f64_row_floats(sizes.size, sizes.value_size))) {}

    int64_t query_pitch;
    int64_t result_pitch;
    int64_t block_floats; ///< Of partial results, which follow the tasks' workspaces.
    int64_t group_floats;
    int64_t queries;
    int64_t scores;
    int64_t mask;
    int64_t keys; ///< A copy of a block, if it is strided or screened.
    int64_t values;
    int64_t results;
    int64_t f64_row;
};

class group_worker {
public:
    group_worker(const core::attention_problem& problem, const toolkit& tools, const head_group& heads,
                 const workspace_layout& layout, float* workspace, float* partials)
        : problem_(problem), tools_(tools), heads_(heads), places_(layout), workspace_(workspace), partials_(partials) {
    }

    /// The last query sees the most.
    [[nodiscard]] int64_t blocks() const { return ceil_div(keys_seen_by(heads_.queries - 1), key_block); }

    void attend(core::range own_blocks) const {
        const int64_t floats = heads_.queries * problem_.group * places_.query_pitch;
        std::fill_n(scaled(0), floats, 0.0F);
        for (int64_t query = 0; query < heads_.queries && problem_.size > 0; ++query)
            tools_.mover.move(heads_.of_query(problem_.query, query), tile::of(scaled(query), places_.query_pitch),
                              {problem_.group, problem_.size});
        if (floats > 0)
            tools_.scale(scaled(0), floats, problem_);

        for (int64_t block = own_blocks.begin; block < std::min(own_blocks.end, blocks()); ++block) {
            const int64_t first = block * key_block;
            const int64_t count = std::min(key_block, keys_seen_by(heads_.queries - 1) - first);
            const tile key = heads_.key().from(first, 0);
            const tile value = heads_.value().from(first, 0);
            // Looking at the keys first would take half as long as attending to them, so only a spoilt block is
            // screened.
            if (!attend_block({first, first + count}, key, value, nullptr)) {
                const screened_block screened{problem_, tools_.mover, key, value, count, workspace_ + places_.keys};
                std::ignore = attend_block({first, first + count}, screened.keys, screened.values, &screened);
            }
        }
    }

    /// Writes this many queries' rows of dst.
    void finish(int64_t queries) const {
        float* const results = workspace_ + places_.results;
        for (int64_t query = 0; query < queries; ++query) {
            bool all_finite = true;
            for (int64_t head = 0; head < problem_.group; ++head)
                all_finite &= tools_.kernels.merge(partial_of(query, head), places_.block_floats,
                                                   ceil_div(keys_seen_by(query), key_block), problem_.value_size,
                                                   results + head * places_.result_pitch);
            tools_.mover.move(tile::of(results, places_.result_pitch), heads_.of_query(problem_.dst, query),
                              {problem_.group, problem_.value_size});
            for (int64_t head = 0; !all_finite && head < problem_.group; ++head)
                if (!is_finite(results + head * places_.result_pitch, problem_.value_size))
                    attend_in_f64(problem_, tools_.mover, heads_, head, query, workspace_ + places_.f64_row);
        }
    }

private:
    [[nodiscard]] int64_t keys_seen_by(int64_t query) const {
        return query >= 0 && query < heads_.queries ? heads_.keys_seen_by(query) : 0;
    }
    [[nodiscard]] float* scaled(int64_t query) const {
        return workspace_ + places_.queries + query * problem_.group * places_.query_pitch;
    }
    [[nodiscard]] float* partial_of(int64_t query, int64_t head) const {
        return partials_ + (query * problem_.group + head) * (partial_header + places_.result_pitch);
    }

    [[nodiscard]] bool is_finite(float* values, int64_t count) const {
        return tools_.kernels.is_finite(tile::of(values, 0).as_float_rows(), 1, count);
    }

    /// Returns false if what the mask hides may have spoilt a result. Causality alone keeps keys from being read.
    [[nodiscard]] bool attend_block(core::range keys, const tile& key_rows, const tile& value_rows,
                                    const screened_block* screened) const {
        const float_rows key = dense(key_rows, {keys.size(), problem_.size}, places_.keys);
        const float_rows value = dense(value_rows, {keys.size(), problem_.value_size}, places_.values);
        // Queries that see the whole block go together, and share their loads.
        bool all_finite = true;
        int64_t query = 0;
        for (; keys_seen_by(query) < keys.end; ++query)
            if (keys_seen_by(query) > keys.begin)
                all_finite &= attend_queries({query, query + 1}, keys.begin / key_block, key, value, screened);
        return attend_queries({query, heads_.queries}, keys.begin / key_block, key, value, screened) && all_finite;
    }

    [[nodiscard]] bool attend_queries(core::range queries, int64_t block, const float_rows& key,
                                      const float_rows& value, const screened_block* screened) const {
        const int64_t count = std::min(key_block, keys_seen_by(queries.begin) - block * key_block);
        float* const mask = problem_.mask != nullptr ? workspace_ + places_.mask : nullptr;
        for (int64_t query = queries.begin; mask != nullptr && query < queries.end; ++query)
            tools_.mover.move(heads_.of_query(*problem_.mask, query).from(0, block * key_block),
                              tile::of(mask, key_block).from((query - queries.begin) * problem_.group, 0),
                              {problem_.group, count});
        const attend_args args{.queries = scaled(queries.begin),
                               .query_stride = places_.query_pitch,
                               .heads = queries.size() * problem_.group,
                               .key = key,
                               .size = problem_.size,
                               .value = value,
                               .value_size = problem_.value_size,
                               .keys = count,
                               .mask = {mask, 1, key_block, mask != nullptr && !problem_.mask->type.is_float()},
                               .scores = workspace_ + places_.scores,
                               .partials = partial_of(queries.begin, 0) + block * places_.block_floats,
                               .partial_stride = partial_header + places_.result_pitch};
        tools_.kernels.attend(args);

        // A sum of NaN spoils all the weighted values too, and gets its row redone.
        bool all_finite = true;
        for (int64_t row = 0; mask != nullptr && row < args.heads; ++row) {
            float* const partial = args.partials + row * args.partial_stride;
            if (screened != nullptr && screened->taints(args.mask, row, count))
                partial[1] = NAN;
            all_finite &= is_finite(partial + partial_header, problem_.value_size);
        }
        return all_finite;
    }

    [[nodiscard]] float_rows dense(const tile& rows, tile_size size, int64_t place) const {
        if (rows.column_stride == 1 || size.columns <= 1)
            return rows.as_float_rows();
        const tile copy = tile::of(workspace_ + place, size.columns);
        tools_.mover.move(rows, copy, size);
        return copy.as_float_rows();
    }

    const core::attention_problem& problem_;
    const toolkit& tools_;
    const head_group& heads_;
    const workspace_layout& places_;
    float* workspace_;
    float* partials_;
};

} // namespace

few_queries::few_queries(const core::attention_problem& problem, const toolkit& tools, int threads)
    : problem_(problem), tools_(tools), groups_(problem.batch * problem.key_heads),
      queries_(std::min(most_few_queries(problem.group), problem.queries)) {
    // Reading an element from beyond L2, and a multiply-add for each head.
    const double key_ns = static_cast<double>(problem.size + problem.value_size) *
                          (0.08 + 0.04 * static_cast<double>(queries_ * problem.group));
    for (int64_t sequence = 0; sequence < problem.batch; ++sequence)
        if (const head_group heads{problem, sequence, 0}; serves(heads)) {
            const int64_t keys = heads.keys_seen_by(heads.queries - 1);
            longest_ = std::max(longest_, keys);
            work_ns_ += static_cast<double>(problem.key_heads * (keys + 8)) * key_ns;
        }
    tasks_ = useful_threads(work_ns_, threads);
    shares_keys_ = tasks_ > 1 && groups_ * queries_ < least_groups_per_task * tasks_ && longest_ > key_block;
}

int64_t few_queries::most_floats(const head_sizes& largest, int threads) {
    const auto layout_for = [&](int64_t rows) {
        return workspace_layout{{std::max(rows, most_few_rows), largest.keys, largest.size, largest.value_size}};
    };
    return threads *
           (layout_for(largest.group).task_floats() + layout_for(least_groups_per_task * largest.group).group_floats);
}

int64_t few_queries::scratch_floats() const {
    const workspace_layout layout{sizes()};
    return tasks_ * layout.task_floats() + (shares_keys_ ? groups_ : tasks_) * layout.group_floats;
}

std::string few_queries::describe() const {
    return core::text("few_queries_tasks=", tasks_, " shares_keys=", shares_keys_ ? "true" : "false");
}

void few_queries::run(executor& workers, float* scratch) const {
    const workspace_layout layout{sizes()};
    const auto with_worker = [&](int64_t group, int task, auto action) {
        float* const partials =
            scratch + tasks_ * layout.task_floats() + (shares_keys_ ? group : task) * layout.group_floats;
        if (const head_group heads{problem_, group}; serves(heads))
            action(group_worker{problem_, tools_, heads, layout, scratch + task * layout.task_floats(), partials});
    };
    if (!shares_keys_)
        return workers.for_each(tasks_, groups_, [&](const work_item& item) {
            with_worker(item.unit, item.task, [&](const group_worker& own) {
                own.attend({0, own.blocks()});
                own.finish(queries_);
            });
        });

    const int64_t blocks = ceil_div(longest_, key_block);
    const int64_t parts = std::min(blocks, ceil_div(int64_t{8} * tasks_, groups_));
    workers.for_each(tasks_, groups_ * parts, [&](const work_item& item) {
        with_worker(item.unit / parts, item.task,
                    [&](const group_worker& own) { own.attend(core::even_part(blocks, parts, item.unit % parts)); });
    });
    workers.for_each(useful_threads(static_cast<double>(groups_ * layout.group_floats) * 0.3, tasks_), groups_,
                     [&](const work_item& item) {
                         with_worker(item.unit, item.task, [&](const group_worker& own) { own.finish(queries_); });
                     });
}

} // namespace primlet::cpu::attention
