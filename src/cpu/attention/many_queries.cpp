#include "cpu/attention/drivers.hpp"
#include "cpu/attention/non_finite.hpp"
#include "cpu/attention/products.hpp"

#include <cfloat>
#include <cstring>

namespace primlet::cpu::attention {
namespace {

using core::ceil_div;
using core::round_up;
using std::int64_t;

constexpr int64_t most_block_rows = 512;
constexpr int64_t widest_strip = 64;

/// AMX takes so many rows or words at a time.
int64_t in_whole_steps(int64_t size) { return round_up(size, 16); }

/// Of a row of so many terms.
int64_t split_words(int64_t size, int terms) { return round_up(size, step_depth) / 2 * terms; }

/// The end of the last byte in the range that is not zero, or the range's start if there is none.
int64_t through_last_set(const std::byte* bytes, core::range range) {
    std::uint64_t word = 0;
    for (; range.size() >= 8; range.end -= 8)
        if (std::memcpy(&word, bytes + range.end - 8, sizeof word); word != 0)
            break;
    while (range.size() > 0 && bytes[range.end - 1] == std::byte{})
        --range.end;
    return range.end;
}

/// It has room for either kind of products, since the scale of a call may rule out AMX.
struct workspace_layout : float_arena {
    workspace_layout(const toolkit& tools, int64_t rows, int64_t size, int64_t value_size)
        : query_floats(std::max(in_whole_steps(size), split_words(size, tools.terms.scores.weights_terms))),
          queries(take(rows * query_floats)), totals(take(rows * in_whole_steps(value_size))), maxes(take(rows)),
          sums(take(rows)),
          keys(take(key_block * std::max(odd_line_pitch(size), split_words(size, tools.terms.scores.src_terms)))),
          values(take(std::max(in_whole_steps(value_size) * odd_line_pitch(key_block),
                               key_block * split_words(value_size, tools.terms.values.src_terms)))),
          scores(take(key_block * widest_strip)), mask(take(key_block * widest_strip)),
          staged(take(widest_strip * round_up(std::max({size, value_size, key_block}), 16))),
          screened(take(screened_block::floats(size, value_size))), f64_row(take(f64_row_floats(size, value_size))),
          gemm(take(std::max(tools.panels.scratch_floats({key_block, size}),
                             tools.panels.scratch_floats({value_size, key_block})))) {}

    int64_t query_floats;
    int64_t queries; ///< A panel for each strip, as are the totals.
    int64_t totals;
    int64_t maxes;
    int64_t sums;
    int64_t keys;
    int64_t values;
    int64_t scores;
    int64_t mask;
    int64_t staged;
    int64_t screened;
    int64_t f64_row;
    int64_t gemm; ///< It comes last.
};

/// Row r of a group of heads is query r / group of head r % group. A block of rows takes each block of keys in turn,
/// a strip of rows at a time.
template <class Products>
class block_worker {
public:
    block_worker(const core::attention_problem& problem, const toolkit& tools, const head_group& heads,
                 core::range rows, int64_t strip_rows, const workspace_layout& layout, float* workspace,
                 Products& products)
        : problem_(problem), tools_(tools), heads_(heads), rows_(rows), strip_rows_(strip_rows), places_(layout),
          workspace_(workspace), products_(products) {}

    void run() {
        for_each_strip([&](const strip& own) { start(own); });
        const int64_t end = keys_seen_by_row(rows_.end - 1);
        for (int64_t first = 0; first < end; first += key_block) {
            take_block({first, std::min(first + key_block, end)});
            for_each_strip([&](const strip& own) { add_block(own, first); });
        }
        for_each_strip([&](const strip& own) { finish(own); });
    }

private:
    struct strip {
        core::range rows;
        int64_t width; ///< Whole vectors.
        float* queries;
        float* totals;
        float* maxes;
        float* sums;
    };

    [[nodiscard]] float* at(int64_t place) const { return workspace_ + place; }
    [[nodiscard]] int64_t keys_seen_by_row(int64_t row) const { return heads_.keys_seen_by(row / problem_.group); }

    template <class Visit>
    void for_each_strip(Visit visit) const {
        for (int64_t done = 0; done < rows_.size(); done += strip_rows_) {
            const int64_t count = std::min(strip_rows_, rows_.size() - done);
            visit(strip{{rows_.begin + done, rows_.begin + done + count},
                        tools_.panels.padded(count),
                        at(places_.queries + done * places_.query_floats),
                        at(places_.totals + done * in_whole_steps(problem_.value_size)),
                        at(places_.maxes + done),
                        at(places_.sums + done)});
        }
    }

    /// Calls move(part of the tensor, its place among the staged rows, how many rows) for each head in a strip.
    template <class Move>
    void for_each_head(const strip& own, const core::tensor& tensor, const tile& staged, Move move) const {
        const int64_t group = problem_.group;
        for (int64_t index = 0; index < std::min(group, own.rows.size()); ++index) {
            const int64_t row = own.rows.begin + index;
            move(heads_.of_head(tensor, row % group).from(row / group, 0),
                 tile{staged.from(index, 0).data, staged.type, group * staged.row_stride, 1},
                 ceil_div(own.rows.size() - index, group));
        }
    }

    /// Copies some columns of a strip's rows of the query or the mask.
    [[nodiscard]] tile stage(const strip& own, const core::tensor& tensor, core::range columns,
                             primlet_type type) const {
        const tile copy{reinterpret_cast<std::byte*>(at(places_.staged)), {type}, columns.size(), 1};
        for_each_head(own, tensor, copy, [&](const tile& part, const tile& staged, int64_t rows) {
            tools_.mover.move(part.from(0, columns.begin), staged, {rows, columns.size()});
        });
        return copy;
    }

    void start(const strip& own) const {
        if (problem_.size > 0)
            products_.make_panel(stage(own, problem_.query, {0, problem_.size}, products_.query_type()),
                                 own.rows.size(), own.queries);
        std::fill_n(own.maxes, own.width, -FLT_MAX);
        std::fill_n(own.sums, own.width, 0.0F);
    }

    void take_block(core::range keys) {
        const tile key = heads_.key().from(keys.begin, 0);
        const tile value = heads_.value().from(keys.begin, 0);
        products_.take_block(key, value, keys.size());
        screened_.reset();
        const bool hides = problem_.mask != nullptr || keys_seen_by_row(rows_.begin) < keys.end;
        if (products_.needs_screening(keys.size(), hides)) {
            screened_.emplace(problem_, tools_.mover, key, value, keys.size(), at(places_.screened), products_.huge());
            products_.take_block(screened_->keys, screened_->values, keys.size());
        }
    }

    [[nodiscard]] mask_block mask_for(const strip& own, core::range keys) const {
        const core::tensor* const mask = problem_.mask;
        if (mask == nullptr)
            return {};
        float* const copy = at(places_.mask);
        if (mask->broadcast_stride(4, 2) != 0 || (mask->broadcast_stride(4, 1) != 0 && problem_.group > 1)) {
            tools_.panels.transpose(stage(own, *mask, keys, PRIMLET_F32), {own.rows.size(), keys.size()}, copy);
            return {copy, own.width, 1, !mask->type.is_float()};
        }
        tools_.mover.move(heads_.of_head(*mask, 0).from(0, keys.begin), tile::of(copy, 0), {1, keys.size()});
        return {copy, 1, 0, !mask->type.is_float()};
    }

    /// How many of a block's keys are left without those at its end that a boolean mask hides from the whole strip.
    /// Frameworks spell out causal masks and padding in this way. The first block keeps a key, to start the totals.
    [[nodiscard]] int64_t without_hidden_end(const strip& own, int64_t first, int64_t count) const {
        if (problem_.mask == nullptr || problem_.mask->type.is_float() || count <= 0)
            return count;
        int64_t left = first == 0 ? 1 : 0;
        for (int64_t row = own.rows.end - 1; row >= own.rows.begin && left < count; --row) {
            const tile keys = heads_.of_head(*problem_.mask, row % problem_.group).from(row / problem_.group, first);
            left = keys.column_stride == 1 ? through_last_set(keys.data, {left, count}) : count;
        }
        return left;
    }

    void add_block(const strip& own, int64_t first) {
        const int64_t count =
            without_hidden_end(own, first, std::min(key_block, keys_seen_by_row(own.rows.end - 1) - first));
        if (count <= 0)
            return;
        std::array<float, widest_strip> limits{};
        const int64_t least_limit = std::max<int64_t>(keys_seen_by_row(own.rows.begin) - first, 0);
        for (int64_t row = 0; least_limit < count && row < own.rows.size(); ++row)
            limits[row] = static_cast<float>(keys_seen_by_row(own.rows.begin + row) - first);

        const mask_block mask = mask_for(own, {first, first + count});
        for (int64_t row = 0; screened_ && row < own.rows.size(); ++row)
            if (screened_->taints(mask, row, std::min(count, keys_seen_by_row(own.rows.begin + row) - first)))
                own.sums[row] = NAN;

        std::array<float, widest_strip> factors;
        products_.add_block(own.queries,
                            {at(places_.scores), count, own.width, mask, limits.data(), least_limit, own.maxes,
                             own.sums, factors.data()},
                            first == 0, own.totals, at(places_.staged));
    }

    void finish(const strip& own) const {
        const int64_t columns = problem_.value_size;
        products_.divide(own.totals, own.width, own.sums);
        tools_.panels.transpose(tile::of(own.totals, own.width), {columns, own.rows.size()}, at(places_.staged));
        for_each_head(own, problem_.dst, tile::of(at(places_.staged), tools_.panels.padded(columns)),
                      [&](const tile& part, const tile& staged, int64_t rows) {
                          tools_.mover.move(staged, part, {rows, columns});
                      });
        for (int64_t row = own.rows.begin; row < own.rows.end; ++row)
            if (std::isnan(own.sums[row - own.rows.begin])) [[unlikely]]
                attend_in_f64(problem_, tools_.mover, heads_, row % problem_.group, row / problem_.group,
                              at(places_.f64_row));
    }

    const core::attention_problem& problem_;
    const toolkit& tools_;
    const head_group& heads_;
    core::range rows_;
    int64_t strip_rows_;
    const workspace_layout& places_;
    float* workspace_;
    Products& products_;
    std::optional<screened_block> screened_; ///< Set if the present block may hide NaN or infinity.
};

} // namespace

many_queries::many_queries(const core::attention_problem& problem, const toolkit& tools, int64_t l2_bytes, int threads)
    : problem_(problem), tools_(tools), on_matrix_unit_(matrix_products::serve(problem, tools)),
      strip_rows_(on_matrix_unit_ ? matrix_products::widest : tools.panels.widest()) {
    const int64_t groups = problem.batch * problem.key_heads;
    const int64_t rows = problem.group * problem.queries;
    const auto row_floats = static_cast<double>(problem.size + problem.value_size + 16);
    const double work_ns = static_cast<double>(groups * rows) * static_cast<double>(problem.keys + 16) * row_floats *
                           (on_matrix_unit_ ? 0.007 + 0.001 * tools.terms.products() : 0.03);
    tasks_ = useful_threads(work_ns, threads);

    // A block's queries and totals stay in L2. Each block copies the keys anew, so it is smaller only to fill the
    // tasks.
    const int64_t fitting =
        std::clamp(static_cast<int64_t>(static_cast<double>(l2_bytes) / 12 / row_floats), strip_rows_, most_block_rows);
    blocks_ = std::max(ceil_div(rows, fitting / strip_rows_ * strip_rows_),
                       tasks_ > 1 ? ceil_div(int64_t{3} * tasks_, groups) : 1);
    block_rows_ = round_up(ceil_div(rows, blocks_), strip_rows_);
    blocks_ = ceil_div(rows, block_rows_);
    tasks_ = static_cast<int>(std::min<int64_t>(tasks_, groups * blocks_));

    // Setting up the products takes a fifth of the time of a short block, so a unit of work takes several of those.
    constexpr double least_unit_ns = 8000;
    const double units_per_task =
        std::min(std::ceil(work_ns / tasks_ / least_unit_ns), static_cast<double>(groups * blocks_));
    units_ = std::min(groups * blocks_, tasks_ * static_cast<int64_t>(units_per_task));
}

int64_t many_queries::most_floats(const toolkit& tools, const head_sizes& largest, int threads) {
    return threads * workspace_layout{tools, most_block_rows, largest.size, largest.value_size}.task_floats();
}

int64_t many_queries::scratch_floats() const {
    return tasks_ * workspace_layout{tools_, block_rows_, problem_.size, problem_.value_size}.task_floats();
}

std::string many_queries::describe() const {
    return core::text("tasks=", tasks_, " block_rows=", block_rows_,
                      on_matrix_unit_
                          ? core::text(" unit=amx products=", tools_.terms.scores.count, '+', tools_.terms.values.count)
                          : "");
}

template <class Products>
void many_queries::run_with(executor& workers, float* scratch) const {
    const workspace_layout layout{tools_, block_rows_, problem_.size, problem_.value_size};
    const int64_t groups = problem_.batch * problem_.key_heads;
    // Under a causal mask the last blocks are the longest, so they go first. Where they differ much, the tasks take
    // those of all groups first, which evens them out best.
    const bool deals_by_length = problem_.causal != PRIMLET_CAUSAL_NONE && blocks_ > 2 && tasks_ > 2;
    std::atomic<int64_t> dealt{0};
    workers.for_each(tasks_, units_, [&](const work_item& item) {
        float* const workspace = scratch + item.task * layout.task_floats();
        Products products{problem_,
                          tools_,
                          {workspace + layout.keys,
                           workspace + layout.values,
                           workspace + layout.screened,
                           {workspace + layout.gemm, workspace + layout.end}}};
        for (auto [own, end] = core::even_part(groups * blocks_, units_, item.unit); own < end; ++own) {
            const int64_t index = deals_by_length ? dealt.fetch_add(1, std::memory_order_relaxed) : own;
            const head_group heads{problem_, deals_by_length ? index % groups : index / blocks_};
            const int64_t first = (blocks_ - 1 - (deals_by_length ? index / groups : index % blocks_)) * block_rows_;
            const core::range rows{first, std::min(first + block_rows_, heads.queries * problem_.group)};
            if (heads.queries > most_few_queries(problem_.group) && rows.size() > 0)
                block_worker<Products>{problem_, tools_, heads, rows, strip_rows_, layout, workspace, products}.run();
            const float zero = 0;
            for (int64_t head = 0; first == 0 && heads.queries < problem_.queries && head < problem_.group; ++head)
                tools_.mover.move(tile::repeating(zero), heads.of_head(problem_.dst, head).from(heads.queries, 0),
                                  {problem_.queries - heads.queries, problem_.value_size});
        }
    });
}

void many_queries::run(executor& workers, float* scratch) const {
    on_matrix_unit_ ? run_with<matrix_products>(workers, scratch) : run_with<float_products>(workers, scratch);
}

} // namespace primlet::cpu::attention
