#include "oracle/softmax.hpp"

#include "oracle/formats.hpp"

#include <cmath>
#include <vector>

namespace primlet::oracle {
namespace {

using row = std::vector<double>;

std::vector<estimate> forward(softmax_algorithm algorithm, const row& x, double unit, double least_normal) {
    double max = -INFINITY;
    for (const double each : x)
        max = std::isnan(each) || each > max ? each : max;
    if (algorithm == softmax_algorithm::inf_as_zero && max == -INFINITY)
        return std::vector<estimate>(x.size());
    long double sum = 0;
    for (const double each : x)
        sum += std::exp(each - max);

    const auto log_sum = static_cast<double>(std::log(sum));
    std::vector<estimate> results;
    for (const double each : x) {
        const double distance = std::isinf(each) ? 0 : max - each;
        const double bound = (64 + 2 * distance) * unit;
        const auto y = static_cast<double>(std::exp(each - max) / sum);
        if (algorithm == softmax_algorithm::log)
            results.push_back({(each - max) - log_sum, bound + unit * log_sum});
        else
            results.push_back({y, y < 2 * least_normal ? 2 * least_normal : bound * y});
    }
    return results;
}

std::vector<estimate> backward(bool is_log, const row& y, const row& gradient, double unit, double least_normal) {
    long double exact_sum = 0;
    double magnitude = 0;
    for (std::size_t place = 0; place < y.size(); ++place) {
        const double term = is_log ? gradient[place] : gradient[place] * y[place];
        exact_sum += term;
        magnitude += std::abs(term);
    }
    const auto sum = static_cast<double>(exact_sum);
    std::vector<estimate> results;
    for (std::size_t place = 0; place < y.size(); ++place) {
        const double g = gradient[place];
        const double weight = is_log ? std::exp(y[place]) : y[place];
        const double exp_error = is_log && weight > 0 ? 2 * std::abs(y[place]) : 0;
        const double value = is_log ? g - weight * sum : weight * (g - sum);
        results.push_back({value, ((72 + exp_error) * unit * std::abs(weight) + 2 * least_normal) * magnitude +
                                      4 * unit * std::abs(value)});
    }
    return results;
}

} // namespace

mismatch check_softmax(softmax_algorithm algorithm, std::size_t axis, const const_view& input,
                       const const_view& gradient, const const_view& output, double budget) {
    const double unit = input.type() == f64 ? 0x1p-53 : epsilon;
    const double least_normal = input.type() == f64 ? 0x1p-1022 : 0x1p-126;
    return check_rows(output, axis, budget, [&](const dims& first) {
        const auto row_of = [&](const const_view& tensor) {
            return strided_values{tensor, tensor.shape()}.row(first, axis);
        };
        return compare_row("the output", output, first, axis,
                           gradient ? backward(algorithm == softmax_algorithm::log, row_of(input), row_of(gradient),
                                               unit, least_normal)
                                    : forward(algorithm, row_of(input), unit, least_normal));
    });
}

} // namespace primlet::oracle
