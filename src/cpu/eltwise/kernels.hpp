// The contract between the elementwise driver and a tier's kernels.
#pragma once

#include "cpu/convert/float_rows.hpp"
#include "cpu/runtime/tiers.hpp"

namespace primlet::cpu {

/// See core::eltwise_problem. The output may be exactly either input.
struct map_args {
    primlet_post_op function;
    bool has_y;
    float_rows x;
    float_rows y;
    float_rows output;
    std::int64_t rows;

    /// A group or more, or a vector for a function of two. The last may overlap the one before, unless in place or
    /// streaming.
    std::int64_t columns;
    bool streams; ///< Each row of the output starts a cache line, and goes past the cache.

    // Whether to prefetch along each.
    bool fetches_x;
    bool fetches_y;
    bool fetches_output;
};

struct eltwise_kernels {
    int group;
    void (*map)(const map_args&);
};

PRIMLET_DECLARE_PER_TIER(eltwise_kernels, eltwises)

} // namespace primlet::cpu
