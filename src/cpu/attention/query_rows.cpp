#include "cpu/attention/query_rows.hpp"

#include "cpu/attention/f64_row.hpp"

namespace primlet::cpu::attention {
namespace {

using std::int64_t;

/// A divisor near the end of f32's range or beyond it gets its row redone, unless no value could outweigh it.
float narrowed(double divisor) {
    return divisor > 0x1p300 ? INFINITY : divisor > 0x1p120 ? NAN : static_cast<float>(divisor);
}

} // namespace

/// Calls move(part of the tensor, its place among the staged rows, how many rows) for each query or for each head,
/// whichever are fewer.
template <class Move>
void query_rows::for_each_part(const core::head_matrices& tensor, const tile& staged, Move move) const {
    const int64_t group = heads_.problem.group;
    if (queries_.size() < group) {
        for (int64_t query = queries_.begin; query < queries_.end; ++query) {
            const core::range own = overlap(rows_, {query * group, (query + 1) * group});
            tile part = heads_.of_head(tensor, own.begin - query * group, query);
            part.row_stride = tensor.head_stride;
            move(part, staged.from(own.begin - rows_.begin, 0), own.size());
        }
        return;
    }
    for (int64_t index = 0; index < std::min(group, size()); ++index) {
        const int64_t row = rows_.begin + index;
        move(heads_.of_head(tensor, row % group, row / group),
             tile{staged.from(index, 0).data, staged.type, group * staged.row_stride, 1},
             core::ceil_div(size() - index, group));
    }
}

void query_rows::read(const core::head_matrices& tensor, core::range columns, const tile& to) const {
    for_each_part(tensor, to, [&](const tile& part, const tile& staged, int64_t rows) {
        tools_.move(part.from(0, columns.begin), staged, {rows, columns.size()});
    });
}

void query_rows::write(const tile& from, const core::head_matrices& tensor, int64_t columns) const {
    for_each_part(tensor, from, [&](const tile& part, const tile& staged, int64_t rows) {
        tools_.move(staged, part, {rows, columns});
    });
}

void query_rows::read_slopes(float* slopes) const {
    if (!heads_.problem.alibi_slopes)
        return;
    std::fill(slopes + size(), slopes + tools_.panels.padded(size()), 0.0F);
    read(heads_.problem.alibi_slopes, {0, 1}, tile::of(slopes, 1));
}

score_terms query_rows::terms_for(core::range keys, const float* slopes, float* arrays) const {
    const core::attention_problem& problem = heads_.problem;
    const auto number_of = [&](int64_t key) { return std::clamp(key, keys.begin, keys.end) - keys.begin; };
    score_terms terms{};
    terms.soft_cap = problem.soft_cap;
    terms.common_begin = number_of(heads_.keys_seen_by(queries_.end - 1).begin);
    terms.common_end = std::max(terms.common_begin, number_of(heads_.keys_seen_by(queries_.begin).end));
    const bool has_limits = terms.common_end - terms.common_begin < keys.size();
    if (!has_limits && !problem.alibi_slopes)
        return terms;

    float* const begins = arrays;
    float* const ends = begins + padded(size());
    float* const positions = ends + padded(size());
    const int64_t block_start = keys.begin / key_block * key_block;
    int64_t row = 0;
    for (int64_t query = queries_.begin; query < queries_.end; ++query) {
        const core::range seen = heads_.keys_seen_by(query);
        for (const int64_t end = std::min((query + 1) * problem.group, rows_.end) - rows_.begin; row < end; ++row) {
            begins[row] = static_cast<float>(number_of(seen.begin));
            ends[row] = static_cast<float>(number_of(seen.end));
            positions[row] = static_cast<float>(heads_.position_of(query) - block_start);
        }
    }
    for (; row < padded(size()); ++row)
        begins[row] = ends[row] = positions[row] = 0;
    if (has_limits) {
        terms.begins = begins;
        terms.ends = ends;
    }
    if (problem.alibi_slopes) {
        terms.slopes = slopes;
        terms.positions = positions;
        terms.first_key = static_cast<float>(keys.begin - block_start);
    }
    return terms;
}

void query_rows::complete_sums(const float* maxes, float max_scale, float* sums, float* spare) const {
    const core::attention_problem& problem = heads_.problem;
    if (!problem.sinks && !problem.log_sum_exp)
        return;
    if (problem.sinks)
        read(problem.sinks, {0, 1}, tile::of(spare, 1));
    for (int64_t row = 0; row < size(); ++row) {
        const weight_sum weights{double{maxes[row]} * max_scale, sums[row]};
        const double sink = problem.sinks ? spare[row] : -INFINITY;
        if (problem.sinks)
            sums[row] = narrowed(weights.with_sink(sink));
        if (problem.log_sum_exp)
            spare[row] = static_cast<float>(weights.log_sum_exp(sink));
    }
    if (problem.log_sum_exp)
        write(tile::of(spare, 1), problem.log_sum_exp, 1);
}

void query_rows::redo_in_f64(const float* sums, float* workspace) const {
    const int64_t group = heads_.problem.group;
    for (int64_t row = rows_.begin; row < rows_.end; ++row)
        if (std::isnan(sums[row - rows_.begin])) [[unlikely]]
            attend_in_f64(tools_, heads_, row % group, row / group, workspace);
}

} // namespace primlet::cpu::attention
