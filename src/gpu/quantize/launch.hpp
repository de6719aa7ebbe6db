#pragma once

#include "core/code_extent.hpp"
#include "core/search_space.hpp"
#include "gpu/arguments.hpp"

namespace primlet::gpu {

/// Who writes the two nibbles of a byte. No GPU stores less than a byte, so two threads must never do so at once.
enum class nibble_pairs : std::uint8_t {
    none,          ///< The tensor has no nibbles.
    along_groups,  ///< One thread has both.
    across_groups, ///< They belong to neighbouring groups, and the first writes both.
    apart,         ///< One launch writes the low nibbles, and a second the high ones.
};

/// A team of threads takes each quantisation group.
struct quantize_args {
    /// `first_row` is where a group starts in its column.
    enum role : std::uint8_t { src, dst, scales, zero_points, first_row, roles };

    typed_pointer tensors[first_row];
    std::int64_t src_stride; ///< Along a group, as is the next.
    std::int64_t dst_stride;
    std::int64_t rows;
    std::int64_t length; ///< Of every group but the last of a column.
    std::int64_t groups;
    std::int64_t turns; ///< In which a team covers its group.
    grouping teams;
    nibble_pairs code_pairs;
    nibble_pairs zero_point_pairs;
    int nibble; ///< The one that this launch writes where they are apart: 0 or 1.
    core::code_extent extent;
    core::search_space space;
    axes<roles> places; ///< Of the groups.
};

void launch_quantize(native_stream queue, const quantize_args& args, bool searches);

} // namespace primlet::gpu
