#include "oracle/attention.hpp"

#include "oracle/math_modes.hpp"
#include "oracle/sampling.hpp"

#include <cmath>

namespace primlet::oracle {
namespace {

double element(const const_view& tensor, const dims& index) { return strided_values{tensor, tensor.shape()}.at(index); }

std::int64_t integer(const const_view& tensor, const dims& index) {
    return static_cast<std::int64_t>(element(tensor, index));
}

/// The sequences of a call, however it lays them out.
class sequences {
public:
    explicit sequences(const attention::args& done) : done_(done) {}

    [[nodiscard]] std::int64_t count() const {
        return done_.query_offsets ? done_.query_offsets.shape()[0] - 1 : done_.query.shape()[0];
    }

    [[nodiscard]] std::int64_t queries(std::int64_t sequence) const {
        return length(done_.query, done_.query_lengths, done_.query_offsets, sequence);
    }

    [[nodiscard]] std::int64_t keys(std::int64_t sequence) const {
        return length(done_.key, done_.key_lengths, done_.key_offsets, sequence);
    }

    [[nodiscard]] std::int64_t longest() const {
        std::int64_t most = 0;
        for (std::int64_t sequence = 0; sequence < count(); ++sequence)
            most = std::max(most, keys(sequence));
        return most;
    }

    [[nodiscard]] std::int64_t mask_length() const {
        return done_.key.shape()[2] * (done_.page_table ? done_.page_table.shape()[1] : 1);
    }

    struct query_place {
        std::int64_t sequence;
        std::int64_t index;
    };

    /// The query that a row of dst belongs to, unless that row is padding.
    [[nodiscard]] std::optional<query_place> query_at(const dims& row) const {
        if (!done_.query_offsets)
            return row[2] < queries(row[0]) ? std::optional{query_place{row[0], row[2]}} : std::nullopt;
        for (std::int64_t sequence = 0; sequence < count(); ++sequence)
            if (const std::int64_t index = row[0] - integer(done_.query_offsets, {sequence});
                index >= 0 && index < queries(sequence))
                return query_place{sequence, index};
        return std::nullopt;
    }

    /// Where a key starts in the key tensor, and its value in the value tensor.
    [[nodiscard]] dims key_row(std::int64_t sequence, std::int64_t head, std::int64_t key) const {
        if (done_.key_offsets)
            return {integer(done_.key_offsets, {sequence}) + key, head, 0};
        if (!done_.page_table)
            return {sequence, head, key, 0};
        const std::int64_t page_size = done_.key.shape()[2];
        return {integer(done_.page_table, {sequence, key / page_size}), head, key % page_size, 0};
    }

private:
    static std::int64_t length(const const_view& rows, const const_view& lengths, const const_view& offsets,
                               std::int64_t sequence) {
        if (offsets)
            return integer(offsets, {sequence + 1}) - integer(offsets, {sequence});
        return lengths ? integer(lengths, {sequence}) : rows.shape()[2];
    }

    const attention::args& done_;
};

/// Keys or values, as the real numbers that they mean.
class cache {
public:
    cache(const const_view& codes, const const_view& scales) : codes_(codes, codes.shape()) {
        if (scales)
            scales_.emplace(scales, codes.shape());
    }

    [[nodiscard]] std::vector<double> row(const dims& first) const {
        std::vector<double> values = codes_.row(first, first.size() - 1);
        if (scales_)
            std::ranges::transform(values, values.begin(),
                                   [scale = scales_->at(first)](double x) { return scale * x; });
        return values;
    }

private:
    strided_values codes_;
    std::optional<strided_values> scales_;
};

/// What a product with `cached` may lose by splitting its operands into bf16 terms, by the table in docs/attention.md.
double splitting_error_with(const const_view& cached, data_type left, const attention::desc& how,
                            const attention::args& done) {
    if (how.invariant)
        return 0;
    if (bits_of(cached.type()) != 8)
        return splitting_error(how.math, left, cached.type());
    const auto suits_amx = [](const const_view& each) { return each.type() == bf16 || bits_of(each.type()) == 8; };
    const bool has_two_terms =
        how.math != math_mode::bf16 &&
        std::ranges::all_of(std::array<const_view, 4>{done.query, done.key, done.value, done.dst}, suits_amx);
    return splitting_error(has_two_terms ? math_mode::tf32 : how.math, left, f32);
}

/// One term of a query's softmax.
struct weight {
    std::optional<dims> row; ///< Of its key and value. A sink has none.
    double score;
    double score_error;
    double splitting_error = 0; ///< What the math mode adds to the score's.
    double value = 0;
    double error = 0;
};

struct softmax_row {
    std::vector<weight> weights;
    double error = 0; ///< Of all the weights together, which is the relative error of their sum.
    estimate log_sum_exp{-INFINITY};
};

class reference {
public:
    reference(const attention::desc& how, const attention::args& done)
        : how_(how), done_(done), sequences_(done), keys_(done.key, done.key_scales),
          values_(done.value, done.value_scales), last_axis_(done.query.shape().size() - 1) {}

    [[nodiscard]] std::vector<estimate> attended(const dims& row) const {
        const softmax_row softmax = softmax_of(row);
        std::vector<estimate> results(done_.dst.shape()[last_axis_]);
        for (const weight& each : softmax.weights) {
            const std::vector<double> value = each.row ? values_.row(*each.row) : std::vector<double>{};
            for (std::size_t place = 0; place < value.size(); ++place) {
                results[place].value += each.value * value[place];
                results[place].tolerance += each.error * std::abs(value[place]);
            }
        }
        for (estimate& result : results)
            result.tolerance += softmax.error * std::abs(result.value);
        return results;
    }

    /// A weight has the errors of its score, of a softmax and of a product. The sum of the weights passes them on.
    [[nodiscard]] softmax_row softmax_of(const dims& row) const {
        softmax_row softmax{scores_of(row)};
        if (softmax.weights.empty())
            return softmax;
        double max = -INFINITY;
        double sum = 0;
        for (const weight& each : softmax.weights)
            max = std::max(max, each.score);
        for (const weight& each : softmax.weights)
            sum += std::exp(each.score - max);

        const double splitting = splitting_error_with(done_.value, f32, how_, done_);
        const double roundings = 72 + 2 * std::sqrt(softmax.weights.size());
        for (weight& each : softmax.weights) {
            const double relative = each.score_error + (roundings + 2 * (max - each.score)) * epsilon;
            each.value = std::exp(each.score - max) / sum;
            each.error = each.value * (relative + std::expm1(each.splitting_error + splitting)) + 0x1p-125;
            softmax.error += each.error;
        }
        softmax.log_sum_exp = {max + std::log(sum), softmax.error + (4 * std::abs(max) + 10 * std::log(sum)) * epsilon};
        return softmax;
    }

private:
    /// Whether causality and the window show a key that lies `ahead` of the query's position.
    [[nodiscard]] bool shows(std::int64_t ahead) const {
        if (how_.causal == causal_mask::none)
            return how_.window == 0 || std::abs(ahead) < how_.window;
        return ahead <= how_.lookahead && (how_.window == 0 || -ahead < how_.window);
    }

    /// What the mask adds to the score of each key, where -infinity hides it.
    [[nodiscard]] std::vector<double> mask_of(const dims& row, std::int64_t keys) const {
        if (!done_.mask)
            return std::vector<double>(keys);
        dims shape = done_.query.shape();
        shape[last_axis_] = sequences_.mask_length();
        std::vector<double> added = strided_values{done_.mask, shape}.row(row, last_axis_);
        if (bits_of(done_.mask.type()) == 8)
            std::ranges::transform(added, added.begin(), [](double flag) { return flag != 0 ? 0 : -INFINITY; });
        return added;
    }

    /// The scaled and capped product of a query and a key.
    [[nodiscard]] weight product(const std::vector<double>& query, const dims& key_row, double splitting) const {
        const auto size = static_cast<double>(query.size());
        const double scale = how_.scale.value_or(1 / std::sqrt(std::max(size, 1.0)));
        const std::vector<double> key = keys_.row(key_row);
        double sum = 0;
        double magnitude = 0;
        for (std::size_t place = 0; place < key.size(); ++place) {
            sum += scale * query[place] * key[place];
            magnitude += std::abs(scale * query[place] * key[place]);
        }
        weight result{key_row, sum, (10 + 2 * std::sqrt(size)) * magnitude * epsilon, splitting * magnitude};
        if (how_.soft_cap != 0) { // The slope of tanh is at most 1, and its own error is an activation's.
            result.score = how_.soft_cap * std::tanh(sum / how_.soft_cap);
            result.score_error += (8 * how_.soft_cap + 4 * std::abs(result.score)) * epsilon;
        }
        return result;
    }

    /// Of the keys that the query at `row` sees, and of its sink.
    [[nodiscard]] std::vector<weight> scores_of(const dims& row) const {
        const std::optional<sequences::query_place> place = sequences_.query_at(row);
        if (!place)
            return {};
        const std::int64_t head = row[1];
        const std::int64_t key_head = head / (done_.query.shape()[1] / done_.key.shape()[1]);
        const std::int64_t keys = sequences_.keys(place->sequence);
        const std::int64_t position =
            place->index + (how_.causal == causal_mask::top_left ? 0 : keys - sequences_.queries(place->sequence));
        const std::vector<double> query = strided_values{done_.query, done_.query.shape()}.row(row, last_axis_);
        const std::vector<double> mask = mask_of(row, keys);
        const double slope = done_.alibi_slopes ? element(done_.alibi_slopes, {head}) : 0;
        const double splitting = splitting_error_with(done_.key, done_.query.type(), how_, done_);

        std::vector<weight> scores;
        for (std::int64_t key = 0; key < keys; ++key) {
            if (!shows(key - position) || mask[key] == -INFINITY)
                continue;
            weight& next =
                scores.emplace_back(product(query, sequences_.key_row(place->sequence, key_head, key), splitting));
            const double fall = slope * static_cast<double>(std::abs(key - position));
            next.score += mask[key] - fall;
            next.score_error += (std::abs(mask[key]) + 4 * std::abs(fall)) * epsilon;
        }
        if (const double sink = done_.sinks ? element(done_.sinks, {head}) : -INFINITY; sink != -INFINITY)
            scores.push_back({std::nullopt, sink, 2 * std::abs(sink) * epsilon});
        return scores;
    }

    const attention::desc& how_;
    const attention::args& done_;
    sequences sequences_;
    cache keys_;
    cache values_;
    std::size_t last_axis_;
};

} // namespace

mismatch check_attention(const attention::desc& how, const attention::args& done, double budget) {
    if (element_count(done.dst.shape()) == 0 && (!done.log_sum_exp || element_count(done.log_sum_exp.shape()) == 0))
        return {}; // Then the batch may be of any size.
    const reference exact{how, done};
    const std::size_t last_axis = done.dst.shape().size() - 1;
    const double elements = budget / (2 * static_cast<double>(sequences{done}.longest() + 1));
    mismatch found = check_rows(done.dst, last_axis, elements, [&](const dims& first) {
        return compare_row("dst", done.dst, first, last_axis, exact.attended(first));
    });
    if (found || !done.log_sum_exp)
        return found;
    const double rows = elements / static_cast<double>(done.query.shape()[last_axis] + 10);
    return check_elements(done.log_sum_exp, rows, [&](const dims& index) {
        dims row = index;
        row.push_back(0);
        return exact.softmax_of(row).log_sum_exp.stored_as(f32).compare("log_sum_exp", index,
                                                                        element(done.log_sum_exp, index));
    });
}

} // namespace primlet::oracle
