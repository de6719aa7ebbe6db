// The contract between the rope driver and a tier's kernels. Strides count elements.
#pragma once

#include "cpu/runtime/tiers.hpp"

namespace primlet::cpu {

/// Turns the pairs of dense rows. dst may be exactly src.
struct rotate_args {
    const float* src;
    std::int64_t src_stride;
    float* dst;
    std::int64_t dst_stride;
    const float* cos; ///< One for each pair, and a vector more that may be read.
    const float* sin;
    std::int64_t angles_stride;
    std::int64_t rows;
    std::int64_t pairs;
};

struct rope_kernels {
    /// For the angles of position * frequencies[i] whole turns. All three arrays are padded to whole vectors.
    void (*find_angles)(double position, const double* frequencies, std::int64_t pairs, float* cos, float* sin);
    void (*rotate_halves)(const rotate_args&);
    void (*rotate_neighbours)(const rotate_args&);
};

PRIMLET_DECLARE_PER_TIER(rope_kernels, ropes)

} // namespace primlet::cpu
