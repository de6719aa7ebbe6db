// The contract between the quantize driver and a tier's kernels.
#pragma once

#include "core/search_space.hpp"
#include "cpu/convert/float_rows.hpp"
#include "cpu/runtime/tiers.hpp"

namespace primlet::cpu::quantize {

/// Dense rows of src. Either each column is a quantisation group, or each row holds `groups` of them, one after
/// another.
struct grouped_rows {
    float_rows src;
    std::int64_t rows;
    std::int64_t length; ///< The length of a row, or of each of its groups.
    std::int64_t groups = 1;
};

/// The kernels for one direction of groups. Their arrays have a value for each group, row after row. Those arrays and
/// `to` have room for one more vector.
struct group_kernels {
    /// Widens each range to hold its group, and zero. A NaN goes to `most`.
    void (*widen_ranges)(const grouped_rows&, float* least, float* most);

    /// Computes to = src / scale + zero point. Where columns are the groups, the rows of `to` are whole vectors, and
    /// `to` may be src.
    void (*scale)(const grouped_rows&, const float* scales, const float* zero_points, float* to,
                  std::int64_t to_stride);
};

using core::search_space;

constexpr int most_trials = search_space::trials;
constexpr std::int64_t most_searched_groups = 128;

struct group_ranges {
    const float* least;
    const float* most;
    std::int64_t count;
};

/// Another scale for each group, and what comes of it. With y = x / that scale and q = its code - the zero point, the
/// sums are of (y - q)², (y - q) q and q². In those terms they neither overflow nor cancel.
struct alignas(64) trial {
    float factors[most_searched_groups]; ///< The group's given scale, divided by this one.
    float zero_points[most_searched_groups];
    float errors[most_searched_groups];
    float products[most_searched_groups];
    float squares[most_searched_groups];
};

/// For the recipe of least error. Each column is a group, and `scales` are those that cover their ranges.
struct search_kernels {
    /// Sets the factors and zero points of all the trials.
    void (*propose)(const group_ranges&, const search_space&, const float* scales, trial* trials);

    /// Adds these rows to the sums of the first `count` trials.
    void (*measure)(const grouped_rows&, const search_space&, const float* scales, trial* trials, int count);

    /// Finds the trial whose codes allow the least error, and writes its zero point and a scale that fits those codes.
    void (*fit_best)(const trial* trials, std::int64_t groups, const float* scales, float* to_scales,
                     float* to_zero_points);
};

struct kernel_table {
    group_kernels down_columns;
    group_kernels along_rows;
    search_kernels search;
};

PRIMLET_DECLARE_PER_TIER(kernel_table, kernels)

} // namespace primlet::cpu::quantize
