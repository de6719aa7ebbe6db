// The contract between the quantize driver and a tier's kernels.
#pragma once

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

struct kernel_table {
    group_kernels down_columns;
    group_kernels along_rows;
};

PRIMLET_DECLARE_PER_TIER(kernel_table, kernels)

} // namespace primlet::cpu::quantize
