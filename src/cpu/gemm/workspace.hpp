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

/// Arrays of 4-byte scales, zero points or sums, which lie `pitch` bytes apart.
struct term_arrays {
    std::int64_t offset;
    std::int64_t pitch;

    [[nodiscard]] std::int64_t operator[](int index) const { return offset + index * pitch; }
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
    term_arrays row_terms;          ///< 4, by row.
    term_arrays column_terms;       ///< 4, by column.
    term_arrays row_group_terms;    ///< 2, by row and group.
    term_arrays column_group_terms; ///< 2, by group and column of a strip.

    /// It includes a page to spare, or one task's prefetches would take lines that the next is writing.
    std::int64_t task_bytes;
};

} // namespace primlet::cpu::gemm
