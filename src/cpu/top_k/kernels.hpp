// The contract between the top_k driver and a tier's kernels.
//
// The kernels compare keys: integers of which the larger is the better. Both zeros have one key, and so have all NaNs.
#pragma once

#include "cpu/convert/float_rows.hpp"
#include "cpu/runtime/tiers.hpp"

namespace primlet::cpu::top_k {

using key = std::int32_t;

/// Arrays of keys are padded to whole blocks of this many.
constexpr std::int64_t block = 64;

/// This pads them. It is worse than the key of any number.
constexpr key no_key = INT32_MIN;

/// How many short rows a kernel takes at once, each in its own lane.
constexpr std::int64_t rows_across = 32;

/// The first row of `src`, which is dense.
struct keyed_row {
    float_rows src;
    std::int64_t length;
    bool largest;
};

struct kernel_table {
    /// Writes the key of each element, and the padding.
    void (*keys)(const keyed_row&, key* to);

    /// Writes the best key of each block of the row, and the padding.
    void (*best_of_blocks)(const keyed_row&, key* to);

    /// Writes the places of the best k of `count` padded keys, in rising order. It takes the first of a tie.
    void (*select)(const key* keys, std::int64_t count, std::int64_t k, std::int32_t* places);

    /// Writes the places of all the padded keys, the best first and ties in rising order. Its time is quadratic.
    void (*sort_few)(const key* keys, std::int64_t count, std::int32_t* places);

    /// `columns` is [length][rows_across], and is overwritten. For each of its first `rows` columns, this writes the
    /// places of the best k in that same order, to [k][rows_across].
    void (*select_across)(float* columns, std::int64_t length, std::int64_t rows, std::int64_t k, bool largest,
                          std::int32_t* places);
};

PRIMLET_DECLARE_PER_TIER(kernel_table, kernels)

} // namespace primlet::cpu::top_k
