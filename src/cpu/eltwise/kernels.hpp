// The contract between the elementwise driver and a tier's kernels.
#pragma once

#include "cpu/convert/float_rows.hpp"
#include "cpu/runtime/tiers.hpp"

namespace primlet::cpu::eltwise {

/// See core::eltwise_problem. The output may be exactly either input.
struct map_args {
    primlet_post_op function;
    bool has_y;
    float_rows x;
    float_rows y;
    float_rows output;
    std::int64_t rows;

    /// There are at least `unroll` columns, or one vector for a function of two. The last vectors may overlap the ones
    /// before, unless the call is in place or non-temporal.
    std::int64_t columns;
    bool non_temporal; ///< If this is set, each row of the output starts a cache line.

    bool prefetches_x;
    bool prefetches_y;
    bool prefetches_output;
};

struct kernel_table {
    int unroll; ///< How many elements the inner loop takes at a time.
    void (*map)(const map_args&);
};

PRIMLET_DECLARE_PER_TIER(kernel_table, kernels)

} // namespace primlet::cpu::eltwise
