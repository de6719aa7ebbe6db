#pragma once

#include "gpu/arguments.hpp"

namespace primlet::gpu {

/// A thread takes two packs of a row, and the same two of a few more rows that share its position, such as those of
/// other heads. Beyond the rotated part of a row, it copies one pack instead.
struct rope_args {
    /// `head` is a thread's first index along the axis of those rows, and `item` its place among a row's threads.
    enum role : std::uint8_t { src, positions, dst, head, item, roles };

    struct table {
        typed_pointer values;
        std::int64_t row_stride;
        std::int64_t pair_stride;
    };

    typed_pointer tensors[head];
    std::int64_t head_strides[head];
    std::int64_t strides[head]; ///< Along a row.
    std::int64_t threads;
    std::int64_t heads;
    std::int64_t pairs;
    bool is_interleaved;
    bool is_in_place;
    int early_blocks; ///< These prefetch while the kernel ahead of them ends.

    bool has_tables;
    table cos;
    table sin;
    std::int64_t table_rows;
    fault bad_position;

    axes<roles> places; ///< Of the threads.

    /// Without tables, pair 2^i turns ratios[i] times as fast as pair 0. There is one for each bit of a pair's number.
    int ratio_count;
    double ratios[56];
};

/// `pack` is 1 or rope_tuning::pack, and `turns`, the rows of a thread, is 1 or one of rope_tuning's.
void launch_rope(native_stream queue, const rope_args& args, int pack, int turns);

} // namespace primlet::gpu
