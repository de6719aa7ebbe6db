#pragma once

#include "gpu/weights/launch.hpp"

namespace primlet::gpu {

/// Where a kernel lists blocks of rows. It marks the entries that it does not need.
struct block_list {
    row_block* entries;
    std::int64_t count;
    int rows; ///< At most, in a block.
};

/// The experts that some tokens chose.
struct expert_choices {
    strided_matrices indices;
    std::int64_t tokens;
    int chosen;
    std::int64_t experts;
};

/// Gives each choice of an expert a row, in the order of the experts.
struct sort_args {
    expert_choices choices;
    std::int32_t* row_of_choice;
    std::int32_t* token_of_row;
    block_list blocks;
};

void launch_sort(native_stream queue, const sort_args& args);

/// hidden = function(gate) * up, where each row of `both` has the gate's columns and then up's.
struct gate_args {
    strided_matrices both;
    strided_matrices hidden;
    std::int64_t rows;
    std::int64_t columns;
    primlet_post_op function;
};

void launch_gate(native_stream queue, const gate_args& args);

/// Adds up each token's rows of `results`, weighed by its routing.
struct mix_args {
    expert_choices choices;
    const std::int32_t* row_of_choice;
    strided_matrices routing;
    strided_matrices results;
    strided_matrices dst;
    std::int64_t columns;
    fault wrong_index;
};

void launch_mix(native_stream queue, const mix_args& args);

/// Lists the blocks of each group's rows. If the sizes do not add up to m, it lists none and fills dst with zeros.
struct groups_args {
    typed_pointer sizes;
    std::int64_t stride;
    std::int64_t groups;
    std::int64_t m;
    std::int64_t n;
    strided_matrices dst;
    block_list blocks;
    fault wrong_size;
};

void launch_list_groups(native_stream queue, const groups_args& args);

} // namespace primlet::gpu
