// The contract between the quantize driver and a tier's kernels.
#pragma once

#include "cpu/convert/float_rows.hpp"
#include "cpu/runtime/tiers.hpp"

namespace primlet::cpu {

/// Dense rows of src. Either each column is a group, or each row holds `groups` of them, one after another.
struct grouped_rows {
    float_rows src;
    std::int64_t rows;
    std::int64_t length; ///< Of a row, or of each of its groups.
    std::int64_t groups = 1;
};

/// The arrays have a value for each group, row after row. They and `to` have room for a vector more.
struct group_kernels {
    /// Widens each range to hold its group, and zero. A NaN goes to `most`.
    void (*widen_ranges)(const grouped_rows&, float* least, float* most);

    /// to = src / scale + zero point. Where columns are the groups, its rows are whole vectors, and it may be src.
    void (*scale)(const grouped_rows&, const float* scales, const float* zero_points, float* to,
                  std::int64_t to_stride);
};

struct quantize_kernels {
    group_kernels down_columns;
    group_kernels along_rows;
};

PRIMLET_DECLARE_PER_TIER(quantize_kernels, quantizers)

} // namespace primlet::cpu
