#include "cpu/attention/f64_row.hpp"

#include "cpu/attention/cached_block.hpp"

#include <numeric>
#include <span>

namespace primlet::cpu::attention {
namespace {

using std::int64_t;

class row_reader {
public:
    row_reader(const toolkit& tools, const head_group& heads, int64_t head, int64_t query)
        : tools_(tools), heads_(heads), head_(head), query_(query) {}

    void read(const tile& from, std::span<double> to) const {
        tools_.move(from, tile::of(to.data(), 0), {1, std::ssize(to)});
    }

    /// The query's entry in a tensor, if there is such a tensor.
    [[nodiscard]] double entry(const core::head_matrices& tensor, double otherwise, int64_t column = 0) const {
        if (tensor)
            read(heads_.of_head(tensor, head_, query_).from(0, column), {&otherwise, 1});
        return otherwise;
    }

    [[nodiscard]] double mask_at(int64_t key) const {
        const core::head_matrices& mask = heads_.problem.mask;
        const double value = entry(mask, 0, key);
        return mask.type != PRIMLET_U8 ? value : value == 0 ? -INFINITY : 0;
    }

    void read_cached(const core::attention_cache& cache, int64_t key, std::span<double> to, bool is_hidden) const {
        const auto read_row = [&](const core::head_matrices& tensor, std::span<double> values) {
            heads_.for_each_page(tensor, {key, key + 1},
                                 [&](const tile& row, int64_t /*done*/, int64_t /*count*/) { read(row, values); });
        };
        double scale = 1;
        if (cache.scales)
            read_row(cache.scales, {&scale, 1});
        read_row(cache.rows, to);
        for (double& each : to)
            each = is_hidden && !std::isfinite(each * scale) ? 0 : each * scale;
    }

private:
    const toolkit& tools_;
    const head_group& heads_;
    int64_t head_;
    int64_t query_;
};

} // namespace

void attend_in_f64(const toolkit& tools, const head_group& heads, int64_t head, int64_t query, float* workspace) {
    const core::attention_problem& problem = heads.problem;
    const std::span own_query(reinterpret_cast<double*>(workspace), problem.key.size);
    const std::span own_key(own_query.data() + problem.key.size, problem.key.size);
    const std::span own_value(own_key.data() + problem.key.size, problem.value.size);
    const std::span total(own_value.data() + problem.value.size, problem.value.size);
    const row_reader reader{tools, heads, head, query};
    reader.read(heads.of_head(problem.query, head, query), own_query);
    const double slope = reader.entry(problem.alibi_slopes, 0);
    std::ranges::fill(total, 0);

    // This is the online softmax, a key at a time. Once the sum is NaN, so is the whole row.
    weight_sum weights{std::numeric_limits<double>::lowest(), 0};
    for (auto [key, end] = heads.keys_seen_by(query); key < end && !std::isnan(weights.sum); ++key) {
        const double bias = reader.mask_at(key);
        if (bias == -INFINITY)
            continue;
        reader.read_cached(problem.key, key, own_key, bias <= hiding_bias);
        reader.read_cached(problem.value, key, own_value, bias <= hiding_bias);
        double score = std::transform_reduce(own_query.begin(), own_query.end(), own_key.begin(), 0.0) * problem.scale;
        if (problem.soft_cap != 0)
            score = problem.soft_cap * std::tanh(score / problem.soft_cap);
        score += bias - slope * static_cast<double>(std::abs(heads.position_of(query) - key));
        const double factor = score > weights.max ? std::exp(std::exchange(weights.max, score) - score) : 1;
        const double weight = std::exp(score - weights.max);
        weights.sum = weights.sum * factor + weight;
        std::ranges::transform(total, own_value, total.begin(),
                               [=](double before, double value) { return before * factor + weight * value; });
    }

    const double sink = reader.entry(problem.sinks, -INFINITY);
    const double divisor = weights.with_sink(sink);
    std::ranges::transform(total, total.begin(), [=](double each) { return divisor == 0 ? 0 : each / divisor; });
    tools.move(tile::of(total.data(), 0), heads.of_head(problem.dst, head, query), {1, problem.value.size});
    if (double logarithm = weights.log_sum_exp(sink); problem.log_sum_exp)
        tools.move(tile::of(&logarithm, 0), heads.of_head(problem.log_sum_exp, head, query), {1, 1});
}

} // namespace primlet::cpu::attention
