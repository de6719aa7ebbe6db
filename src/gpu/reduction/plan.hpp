// How one pass of a reduction is spread over threads. The inputs of an output are cut into leaves, each for a group.
// If there are several, a second pass reduces their results. All this follows from the reduced axes and the device, so
// the number of outputs changes no bit, and one long row has leaves for every unit.
#pragma once

#include "gpu/arguments.hpp"

namespace primlet::gpu {

struct reduction_shape {
    std::int64_t length; ///< Inputs for each output.
    int element_bytes;

    /// 0 if the inputs of an output adjoin. Otherwise how many outputs could lie between two of them.
    std::int64_t width;

    /// What a leaf leaves for the second pass, or 0 if this is that pass.
    int partial_bytes;

    /// How many sets of `width` outputs the plan may count on. An index is the same in any order, so it gets them all.
    std::int64_t sets = 1;
};

struct reduction_plan {
    reduction_plan(const reduction_shape& problem, const machine& device);

    /// Partial results take at most one byte for this many of the input.
    static constexpr std::int64_t scratch_share = 128;

    [[nodiscard]] std::int64_t blocks(std::int64_t rows, std::int64_t columns) const;

    /// A thread takes a pack of neighbouring outputs, rather than packs of one output's inputs.
    bool down_columns;
    int pack;
    grouping shape;
    std::int64_t leaf_length;
    std::int64_t leaves;

    /// How many short rows a block takes through shared memory, if they adjoin. That changes no bit.
    int staged_rows = 0;

private:
    void plan_rows(const reduction_shape& problem, const machine& device);
    void plan_columns(const reduction_shape& problem, const machine& device);
};

} // namespace primlet::gpu
