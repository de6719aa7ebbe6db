// The contract between the cast_transpose driver and a tier's kernels.
#pragma once

#include "cpu/convert/kernels.hpp"

namespace primlet::cpu::cast_transpose {

struct cast_args {
    convert::move_args dense_rows;
    float scale;
    primlet_type fp8;
    bool saturate;
    std::int64_t prefetch_distance; ///< How many bytes ahead of the loads to prefetch.
    bool may_hold_nan;              ///< Whether a scaled value may be NaN.
};

struct kernel_table {
    /// The index is the type of src. Each kernel returns the bits of the largest magnitude, and NaN counts as the
    /// largest.
    std::int32_t (*scale_and_encode[PRIMLET_BF16 + 1])(const cast_args&);
};

PRIMLET_DECLARE_PER_TIER(kernel_table, kernels)

} // namespace primlet::cpu::cast_transpose
