// The recipe of least error. It tries a row of scales on each group, and fits the best one anew to the codes that it
// gave. The result is kept only if, as it is stored, it beats the scale that covers the group's range.
#pragma once

#include "core/ops/quantize.hpp"
#include "cpu/quantize/kernels.hpp"

#include <algorithm>
#include <array>
#include <span>

namespace primlet::cpu::quantize {

class scale_search {
public:
    scale_search(const core::quantize_problem& problem, const search_kernels& kernels)
        : kernels_(kernels),
          space_(search_space::of(problem.dst.type, problem.group, problem.zero_points.data != nullptr)) {}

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
    search_space space_;
    std::array<trial, most_trials> trials_{};
};

} // namespace primlet::cpu::quantize
