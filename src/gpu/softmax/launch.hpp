#pragma once

#include "gpu/arguments.hpp"

namespace primlet::gpu {

/// A row of one piece takes one step. A longer one is measured, perhaps merged, and then applied.
enum class softmax_step : std::uint8_t { whole, measure, merge, apply };

struct softmax_args {
    typed_pointer tensors[3]; ///< The input, the gradient and the output.
    std::int64_t strides[3];  ///< Along the axis.
    axes<3> rows;
    std::int64_t row_count;
    std::int64_t length;
    std::int64_t pieces;
    grouping shape;
    std::int64_t early_blocks; ///< See machine::early_blocks.
    bool aligned;              ///< Packs can be moved whole.
    primlet_softmax algorithm;
    softmax_step step;

    /// A max and a sum for each piece of each row, and where merged ones go.
    void* statistics;
    std::int64_t statistics_per_row;
    void* merged;
};

/// `pack` and `held` are the plan's.
void launch_softmax(native_stream queue, const softmax_args& args, int pack, int held, bool backward);

} // namespace primlet::gpu
