// The contract between the norm driver and a tier's kernel.
#pragma once

#include "cpu/convert/float_rows.hpp"
#include "cpu/runtime/tiers.hpp"

namespace primlet::cpu {

/// dst may be exactly src.
struct norm_args {
    float_rows src;
    float_rows dst;
    std::int64_t rows;
    std::int64_t columns;
    const float* scale; ///< Null for none, as is the shift.
    const float* shift;
    bool centres;
    float epsilon;
    bool streams; ///< dst goes past the cache.
};

using norm_kernel = void (*)(const norm_args&);

PRIMLET_DECLARE_PER_TIER(norm_kernel, normalise)

} // namespace primlet::cpu
