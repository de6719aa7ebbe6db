#pragma once

#include "gpu/arguments.hpp"

namespace primlet::gpu {

constexpr int softmax_piece_threads = 512;
constexpr int softmax_merge_threads = 256;

/// The elements that fill half of the registers that a thread of the largest block has.
constexpr int most_held(int element_bytes, bool backward) {
    return 32 / (element_bytes == 8 ? 2 : 1) / (backward ? 2 : 1);
}

/// How short_rows_kernel takes the rows.
struct short_row_shape {
    int held;    ///< Room for each row, in elements: 2, 4, 8, or 16 if it stages. 0 if another kernel takes them.
    bool stages; ///< The output goes through shared memory. Only with room for 8 or more.
};

struct softmax_args {
    typed_pointer tensors[3]; ///< The input, the gradient and the output.
    std::int64_t strides[3];  ///< Along the axis.
    axes<3> rows;
    std::int64_t row_count;
    std::int64_t length;
    std::int64_t pieces;
    int turns;
    grouping shape;
    short_row_shape short_rows;
    std::int64_t early_blocks; ///< See machine::early_blocks.
    int rows_ahead;            ///< See softmax_plan.
    bool aligned;              ///< Packs can be moved whole.
    primlet_softmax algorithm;

    /// How many of the output's elements a sector holds, and which is its first. 1 unless pieces of rows adjoin there.
    int sector_elements;
    int first_in_sector;

    bool has_one_type;
    bool rows_agree; ///< Each row starts equally far into a vector in all the tensors.

    /// A max and a sum for each piece of each row, and where merged ones go if that takes a launch of its own.
    void* statistics;
    void* merged;
};

/// `pack` and `held` are the plan's.
void launch_softmax(native_stream queue, const softmax_args& args, int pack, int held, bool backward);

} // namespace primlet::gpu
