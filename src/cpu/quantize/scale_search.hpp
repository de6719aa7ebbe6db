// The recipe of least error. It tries a row of scales on each group, and fits the best one anew to the codes that it
// gave. The result is kept only if, as it is stored, it beats the scale that covers the group's range.
#pragma once

#include "core/ops/quantize.hpp"
#include "cpu/quantize/kernels.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <span>

namespace primlet::cpu::quantize {

class scale_search {
public:
    scale_search(const core::quantize_problem& problem, const search_kernels& kernels) : kernels_(kernels) {
        const core::data_type type = problem.dst.type;
        const auto codes = static_cast<float>(1 << type.bits());
        space_.least_code = type.is_unsigned_code() ? 0 : -codes / 2;
        space_.most_code = space_.least_code + codes - 1;
        space_.has_zero_points = problem.zero_points.data != nullptr;

        // Falling short of the last code only gives other roundings. Going beyond it clips, which pays more in a longer
        // group, whose extreme is more of an outlier.
        constexpr int each_way = most_trials / 2;
        const float below = type.bits() == 4 ? 1.25F : 8;
        const float above = std::clamp(1.25F + 0.75F * std::log2(static_cast<float>(problem.group) / 32), 1.25F, 7.0F);
        for (int step = 0; step < each_way; ++step) {
            space_.overshoots[step] = -below * static_cast<float>(step) / (each_way - 1);
            space_.overshoots[each_way + step] = above * static_cast<float>(step + 1) / each_way;
        }
    }

    /// Improves the `scales` and `zero_points` of groups with these ranges. for_each_chunk(visit) shows all their rows,
    /// and round(scales) rounds scales as their type does.
    void improve(const group_ranges& groups, float* scales, float* zero_points, auto for_each_chunk, auto round) {
        const auto measure = [&](int count) {
            for (trial& each : std::span{trials_}.first(count))
                for (float* sums : {each.errors, each.products, each.squares})
                    std::fill_n(sums, core::round_up(groups.count, 16), 0.0F);
            for_each_chunk(
                [&](const grouped_rows& rows) { kernels_.measure(rows, space_, scales, trials_.data(), count); });
        };
        kernels_.propose(groups, space_, scales, trials_.data());
        measure(most_trials);
        trial& given = trials_[0];
        trial& found = trials_[1];
        std::array<float, most_searched_groups> found_scales{};
        kernels_.fit_best(trials_.data(), groups.count, scales, found_scales.data(), found.zero_points);
        round(found_scales.data());

        for (std::int64_t group = 0; group < groups.count; ++group) {
            given.factors[group] = 1;
            given.zero_points[group] = zero_points[group];
            found.factors[group] = scales[group] / found_scales[group];
        }
        measure(2);
        for (std::int64_t group = 0; group < groups.count; ++group) {
            // A group of zeros, or one that is not finite, has NaN here and keeps its values.
            const bool is_better =
                found.errors[group] < given.errors[group] * found.factors[group] * found.factors[group];
            scales[group] = is_better ? found_scales[group] : scales[group];
            zero_points[group] = is_better ? found.zero_points[group] : zero_points[group];
        }
    }

private:
    const search_kernels& kernels_;
    search_space space_{};
    std::array<trial, most_trials> trials_{};
};

} // namespace primlet::cpu::quantize
