#include "oracle/norm.hpp"

#include "oracle/sampling.hpp"

#include <cmath>

namespace primlet::oracle {

mismatch check_norm(bool centres, double variance_epsilon, const layer_norm::args& done, double budget) {
    const dims shape = done.dst.shape();
    const std::size_t axis = shape.size() - 1;
    const auto length = static_cast<std::size_t>(shape[axis]);
    const auto row_of = [&](const const_view& tensor, const dims& first, double absent) {
        return tensor ? strided_values{tensor, shape}.row(first, axis) : std::vector<double>(length, absent);
    };
    return check_rows(done.dst, axis, budget, [&](const dims& first) -> mismatch {
        std::vector<double> x = row_of(done.src, first, 0);
        const std::vector<double> residual = row_of(done.residual, first, 0);
        long double mean = 0;
        long double variance = 0;
        for (std::size_t place = 0; place < length; ++place) {
            const double sum = x[place] + residual[place];
            mean += x[place] = std::isinf(rounded(f32, sum)) ? sum : rounded(f32, sum);
        }
        mean = centres ? mean / length : 0;
        for (const double each : x)
            variance += (each - mean) * (each - mean) / length;

        std::vector<estimate> sums;
        std::vector<estimate> results;
        const std::vector<double> scale = row_of(done.scale, first, 1);
        const std::vector<double> shift = row_of(done.shift, first, 0);
        for (std::size_t place = 0; place < length; ++place) {
            const auto y = static_cast<double>((x[place] - mean) / std::sqrt(variance + variance_epsilon));
            const estimate normalised{y, 64 * epsilon * std::max(1.0, std::abs(y))};
            results.push_back(
                apply({PRIMLET_ADD, 0, 0}, apply({PRIMLET_MUL, 0, 0}, normalised, scale[place]), shift[place]));
            sums.push_back({x[place]});
        }
        if (mismatch found = compare_row("dst", done.dst, first, axis, results))
            return found;
        return done.sum ? compare_row("sum", done.sum, first, axis, sums) : mismatch{};
    });
}

} // namespace primlet::oracle
