// The contract between the cast_transpose driver and a tier's kernels.
#pragma once

#include "cpu/convert/kernels.hpp"

namespace primlet::cpu {

struct cast_args {
    move_args dense_rows;
    float scale;
    primlet_type fp8;
    bool saturate;
    std::int64_t ahead; ///< Bytes from what is being read to what is worth prefetching.
    bool may_hold_nan;  ///< After scaling.
};

struct cast_kernels {
    /// By the source's type. Each returns the bits of the largest magnitude, among which NaN is the largest.
    std::int32_t (*scale_and_encode[PRIMLET_BF16 + 1])(const cast_args&);
};

PRIMLET_DECLARE_PER_TIER(cast_kernels, fp8_cast)

} // namespace primlet::cpu
