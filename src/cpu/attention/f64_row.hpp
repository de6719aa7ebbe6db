// Both drivers redo in f64 any row whose result is not finite. Only that row's own inputs decide that, so no other
// row's bits change.
#pragma once

#include "cpu/attention/heads.hpp"
#include "cpu/attention/toolkit.hpp"

namespace primlet::cpu::attention {

/// The workspace that attend_in_f64 needs.
inline std::int64_t f64_row_floats(std::int64_t size, std::int64_t value_size) { return 4 * (size + value_size); }

/// Writes the row of dst for one query of one head, and its log-sum-exp.
void attend_in_f64(const toolkit& tools, const head_group& heads, std::int64_t head, std::int64_t query,
                   float* workspace);

/// A row's sum of weights, each of which is exp(score - max).
struct weight_sum {
    /// What divides the row's weighted values. It is 0 if there are none.
    [[nodiscard]] double with_sink(double sink) const { return sum == 0 ? 0 : sum + std::exp(sink - max); }

    [[nodiscard]] double log_sum_exp(double sink) const {
        const double own = max + std::log(sum);
        if (std::isinf(sink) && !std::isnan(own))
            return std::max(own, sink);
        return std::max(own, sink) + std::log1p(std::exp(-std::abs(own - sink)));
    }

    double max;
    double sum;
};

} // namespace primlet::cpu::attention
