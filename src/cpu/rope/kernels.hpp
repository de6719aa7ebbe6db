// The contract between the rope driver and a tier's kernels. Strides count elements.
#pragma once

#include "cpu/runtime/tiers.hpp"

namespace primlet::cpu::rope {

/// The arguments for rotating the pairs of dense rows. dst may be exactly src.
struct rotate_args {
    const float* src;
    std::int64_t src_stride;
    float* dst;
    std::int64_t dst_stride;
    const float* cos; ///< There is a value for each pair, and a vector more may be read.
    const float* sin;
    std::int64_t angles_stride;
    std::int64_t rows;
    std::int64_t pairs;
};

struct kernel_table {
    /// Computes the cosine and sine of position * frequencies[i] full turns. All three arrays are padded to whole
    /// vectors.
    void (*compute_cos_sin)(double position, const double* frequencies, std::int64_t pairs, float* cos, float* sin);
    void (*rotate_halves)(const rotate_args&);
    void (*rotate_interleaved)(const rotate_args&);
};

PRIMLET_DECLARE_PER_TIER(kernel_table, kernels)

} // namespace primlet::cpu::rope
