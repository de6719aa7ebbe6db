// Where a task keeps its copies of the operands, and its unfinished sums.
#pragma once

#include "cpu/gemm/method.hpp"

namespace primlet::cpu::gemm {

/// What a task holds at once. Those that are 0 or false take no room.
struct workspace_needs {
    std::int64_t mc;
    std::int64_t nc;
    std::int64_t kc;
    bool copies_src;
    std::int64_t packed_columns; ///< Of plain weights, packed on the way.
    std::int64_t widened_columns;
    bool has_partial_sums; ///< A chunk of K has several pieces.
    bool has_totals;       ///< The task adds up several chunks.
    std::int64_t strategy_bytes;
};

/// The depth for which a copy of either operand has room. Rows of src are padded to whole cache lines.
inline std::int64_t padded_kc(const method& how, std::int64_t kc) {
    const std::int64_t multiple = how.types.all_f32 ? 16 : 64;
    return (kc + multiple - 1) & -multiple;
}

/// The room that a method which splits keeps for redoing a tile.
constexpr std::int64_t redo_bytes = 96 << 10;

/// Where the arrays of one axis lie. Each has 4 bytes for each row or column.
struct term_arrays {
    std::int64_t scales;
    std::int64_t zero_points;
    std::int64_t sums;
    std::int64_t other; ///< The bias of the columns, or whatever the rows need for a moment.
};

/// Offsets in bytes into one aligned buffer.
struct workspace_layout {
    workspace_layout(const method& how, const workspace_needs& needs);

    std::int64_t src_stride; ///< The copy of src comes first.
    std::int64_t packed_weights;
    std::int64_t widened_weights;
    std::int64_t partial_sums;
    std::int64_t totals;
    std::int64_t strategy;
    std::int64_t redo;
    term_arrays row_terms;
    term_arrays column_terms;
    std::int64_t row_group_scales; ///< By row and group, as are the sums.
    std::int64_t row_group_sums;
    std::int64_t column_group_scales; ///< By group and column of a strip, as are the next two.
    std::int64_t column_group_zero_points;
    std::int64_t column_group_mins;

    /// It includes a page to spare, or one task's prefetches would take lines that the next is writing.
    std::int64_t task_bytes;
};

} // namespace primlet::cpu::gemm
