// Both products are transposed: scores^T = key x query^T, and dst^T = value^T x weights^T. Each query then keeps one
// lane throughout, so the softmax sums no lanes, and a strip of scores is already a panel for the second product.
#include "cpu/attention/drivers.hpp"

#include <cfloat>

namespace primlet::cpu {
namespace {

using core::ceil_div;
using core::round_up;
using std::int64_t;

constexpr int64_t most_block_rows = 512;
constexpr int64_t widest_strip = 64;

struct places : float_arena {
    places(int64_t rows, int64_t size, int64_t value_size)
        : queries(take(rows * size)), totals(take(rows * value_size)), maxes(take(rows)), sums(take(rows)),
          keys(take(key_block * odd_line_pitch(size))), values(take(value_size * odd_line_pitch(key_block))),
          scores(take(key_block * widest_strip)), mask(take(key_block * widest_strip)),
          staged(take(widest_strip * round_up(std::max({size, value_size, key_block}), 16))) {}

    int64_t queries; ///< A panel for each strip, as are the totals.
    int64_t totals;
    int64_t maxes;
    int64_t sums;
    int64_t keys;
    int64_t values;
    int64_t scores;
    int64_t mask;
    int64_t staged;
};

/// Row r of a group of heads is query r / group of head r % group. A block of rows takes each block of keys in turn,
/// a strip of rows at a time.
class block_worker {
public:
    block_worker(const core::attention_problem& problem, const attention_tools& tools, const head_group& heads,
                 core::range rows, const places& layout, float* workspace)
        : problem_(problem), tools_(tools), heads_(heads), rows_(rows), places_(layout), workspace_(workspace) {}

    void run() const {
        for_each_strip([&](const strip& own) { start(own); });
        const int64_t end = keys_seen_by_row(rows_.end - 1);
        for (int64_t first = 0; first < end; first += key_block) {
            const int64_t count = std::min(key_block, end - first);
            if (problem_.size > 0)
                tools_.mover.move(heads_.key().from(first, 0), keys(), {count, problem_.size});
            tools_.mover.move(heads_.value().from(first, 0).transposed(), values(), {problem_.value_size, count});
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
    [[nodiscard]] tile keys() const { return tile::of(at(places_.keys), odd_line_pitch(problem_.size)); }
    [[nodiscard]] tile values() const { return tile::of(at(places_.values), odd_line_pitch(key_block)); }
    [[nodiscard]] int64_t keys_seen_by_row(int64_t row) const { return heads_.keys_seen_by(row / problem_.group); }

    template <class Visit>
    void for_each_strip(Visit visit) const {
        for (int64_t done = 0; done < rows_.size(); done += tools_.panels.widest()) {
            const int64_t count = std::min(tools_.panels.widest(), rows_.size() - done);
            visit(strip{{rows_.begin + done, rows_.begin + done + count},
                        tools_.panels.padded(count),
                        at(places_.queries + done * problem_.size),
                        at(places_.totals + done * problem_.value_size),
                        at(places_.maxes + done),
                        at(places_.sums + done)});
        }
    }

    /// Calls move(part of the tensor, its place among the staged rows, how many rows) for each head in a strip.
    template <class Move>
    void for_each_head(const strip& own, const core::tensor& tensor, int64_t pitch, Move move) const {
        const int64_t group = problem_.group;
        for (int64_t index = 0; index < std::min(group, own.rows.size()); ++index) {
            const int64_t row = own.rows.begin + index;
            move(heads_.of_head(tensor, row % group).from(row / group, 0),
                 tile::of(at(places_.staged + index * pitch), group * pitch), ceil_div(own.rows.size() - index, group));
        }
    }

    /// Some columns of a strip's rows of the query or the mask, transposed.
    void make_panel(const strip& own, const core::tensor& tensor, core::range columns, float* panel) const {
        for_each_head(own, tensor, columns.size(), [&](const tile& part, const tile& staged, int64_t rows) {
            tools_.mover.move(part.from(0, columns.begin), staged, {rows, columns.size()});
        });
        tools_.panels.transpose({at(places_.staged), columns.size()}, {own.rows.size(), columns.size()}, panel);
    }

    void start(const strip& own) const {
        if (problem_.size > 0)
            make_panel(own, problem_.query, {0, problem_.size}, own.queries);
        tools_.scale(own.queries, problem_.size * own.width, problem_);
        std::fill_n(own.maxes, own.width, -FLT_MAX);
        std::fill_n(own.sums, own.width, 0.0F);
    }

    [[nodiscard]] mask_block mask_for(const strip& own, core::range keys) const {
        const core::tensor* const mask = problem_.mask;
        if (mask == nullptr)
            return {};
        float* const copy = at(places_.mask);
        if (mask->broadcast_stride(4, 2) != 0 || (mask->broadcast_stride(4, 1) != 0 && problem_.group > 1)) {
            make_panel(own, *mask, keys, copy);
            return {copy, own.width, 1, !mask->type.is_float()};
        }
        tools_.mover.move(heads_.of_head(*mask, 0).from(0, keys.begin), tile::of(copy, 0), {1, keys.size()});
        return {copy, 1, 0, !mask->type.is_float()};
    }

    void add_block(const strip& own, int64_t first) const {
        const int64_t count = std::min(key_block, keys_seen_by_row(own.rows.end - 1) - first);
        if (count <= 0)
            return;
        std::array<float, widest_strip> limits{};
        const int64_t least_limit = std::max<int64_t>(keys_seen_by_row(own.rows.begin) - first, 0);
        for (int64_t row = 0; least_limit < count && row < own.rows.size(); ++row)
            limits[row] = static_cast<float>(keys_seen_by_row(own.rows.begin + row) - first);

        float* const scores = at(places_.scores);
        std::array<float, widest_strip> factors;
        tools_.panels.multiply(keys(), {count, problem_.size}, own.queries, own.width, scores);
        tools_.kernels.weigh({scores, count, own.width, mask_for(own, {first, first + count}), limits.data(),
                              least_limit, own.maxes, own.sums, factors.data()});
        float* const part = first == 0 ? own.totals : at(places_.staged);
        tools_.panels.multiply(values(), {problem_.value_size, count}, scores, own.width, part);
        if (first > 0)
            tools_.kernels.add_part(own.totals, part, problem_.value_size, own.width, factors.data());
    }

    void finish(const strip& own) const {
        const int64_t columns = problem_.value_size;
        tools_.kernels.divide(own.totals, columns, own.width, own.sums);
        tools_.panels.transpose({own.totals, own.width}, {columns, own.rows.size()}, at(places_.staged));
        for_each_head(own, problem_.dst, tools_.panels.padded(columns),
                      [&](const tile& part, const tile& staged, int64_t rows) {
                          tools_.mover.move(staged, part, {rows, columns});
                      });
    }

    const core::attention_problem& problem_;
    const attention_tools& tools_;
    const head_group& heads_;
    core::range rows_;
    const places& places_;
    float* workspace_;
};

} // namespace

many_queries::many_queries(const core::attention_problem& problem, const attention_tools& tools, int64_t l2_bytes,
                           int threads)
    : problem_(problem), tools_(tools) {
    const int64_t groups = problem.batch * problem.key_heads;
    const int64_t rows = problem.group * problem.queries;
    const int64_t strip = tools.panels.widest();
    const auto row_floats = static_cast<double>(problem.size + problem.value_size + 16);
    tasks_ = useful_threads(
        static_cast<double>(groups * rows) * static_cast<double>(problem.keys + 16) * row_floats * 0.03, threads);

    // A block's queries and totals stay in L2. Each block copies the keys anew, so it is smaller only to fill the
    // tasks.
    const int64_t fitting =
        std::clamp(static_cast<int64_t>(static_cast<double>(l2_bytes) / 12 / row_floats), strip, most_block_rows);
    blocks_ = std::max(ceil_div(rows, fitting / strip * strip), tasks_ > 1 ? ceil_div(int64_t{3} * tasks_, groups) : 1);
    block_rows_ = round_up(ceil_div(rows, blocks_), strip);
    blocks_ = ceil_div(rows, block_rows_);
    tasks_ = static_cast<int>(std::min<int64_t>(tasks_, groups * blocks_));
}

int64_t many_queries::most_floats(const attention_sizes& largest, int threads) {
    return threads * places{most_block_rows, largest.size, largest.value_size}.task_floats();
}

int64_t many_queries::scratch_floats() const {
    return tasks_ * places{block_rows_, problem_.size, problem_.value_size}.task_floats();
}

std::string many_queries::describe() const { return core::text("tasks=", tasks_, " block_rows=", block_rows_); }

void many_queries::run(executor& workers, float* scratch) const {
    const places layout{block_rows_, problem_.size, problem_.value_size};
    workers.for_each(tasks_, problem_.batch * problem_.key_heads * blocks_, [&](const work_item& item) {
        const head_group heads{problem_, item.unit / blocks_};
        // Under a causal mask the last block is the longest, so it goes first.
        const int64_t first = (blocks_ - 1 - item.unit % blocks_) * block_rows_;
        const core::range rows{first, std::min(first + block_rows_, heads.queries * problem_.group)};
        if (heads.queries > most_few_queries(problem_.group) && rows.size() > 0)
            block_worker{problem_, tools_, heads, rows, layout, scratch + item.task * layout.task_floats()}.run();
        const float zero = 0;
        for (int64_t head = 0; first == 0 && heads.queries < problem_.queries && head < problem_.group; ++head)
            tools_.mover.move(tile::repeating(zero), heads.of_head(problem_.dst, head).from(heads.queries, 0),
                              {problem_.queries - heads.queries, problem_.value_size});
    });
}

} // namespace primlet::cpu
