#pragma once

#include "gpu/arguments.hpp"

namespace primlet::gpu {

constexpr int norm_most_threads = 1024;
constexpr int norm_most_threads_for_few = 512;

/// The packs that a member holds.
constexpr int norm_turns(int pack) { return pack == 1 ? 16 : 4; }

/// Of a row, or of a piece of one. The mean is 0 for rms_norm.
struct norm_statistic {
    double mean;
    double variance;
};

struct norm_args {
    /// The first four are those of core::norm_problem.
    enum role : std::uint8_t { src, residual, dst, sum, scale, shift, roles };

    typed_pointer tensors[roles];
    std::int64_t strides[roles]; ///< Along a row.
    axes<4> rows;
    std::int64_t row_count;
    std::int64_t length;
    bool centres;
    double epsilon;
    float rounded_epsilon;
    float share; ///< 1 / length.

    int pack;
    int members;    ///< That a row or a piece is dealt to, which fixes the order of its sums.
    int split;      ///< The threads that share the packs of one member. It is above 1 for few rows.
    grouping shape; ///< Of the threads.
    std::int64_t pieces;
    std::int64_t early_blocks; ///< See machine::early_blocks.
    bool aligned;              ///< Rows are dense, and the packs of every tensor can be moved whole.
    bool has_one_type;         ///< But for the scale and the shift.

    /// One for each piece, if a row has several. The row's own then replaces the first.
    norm_statistic* statistics;
};

void launch_norm(native_stream queue, const norm_args& args);

} // namespace primlet::gpu
