#include "cpu/gemm/workspace.hpp"

#include "cpu/runtime/aliasing.hpp"

#include <utility>

namespace primlet::cpu::gemm {

workspace_layout::workspace_layout(const method& how, const workspace_needs& needs) {
    constexpr std::int64_t line = 64;
    constexpr std::int64_t page = 4096;
    std::int64_t end = 0;
    const auto take = [&](std::int64_t bytes) { return std::exchange(end, end + ((bytes + line - 1) & -line)); };
    const auto take_terms = [&](std::int64_t count) { return take(how.types.all_f32 ? 0 : count * word_bytes); };
    const auto take_arrays = [&](std::int64_t count) {
        return term_arrays{take_terms(count), take_terms(count), take_terms(count), take_terms(count)};
    };

    const std::int64_t depth = padded_kc(how, needs.kc);
    src_stride = odd_line_pitch(depth * how.src_bytes(), 1);
    take(needs.copies_src ? needs.mc * src_stride : 0);

    const std::int64_t columns = how.in_whole_vectors(needs.nc);
    // Blocks are packed in whole panels, and their values take under two bits more for each code.
    const core::data_type blocks = how.types.blocks;
    packed_weights = take(
        blocks.has_blocks()
            ? core::round_up(needs.packed_columns, narrow_panel_vectors * how.lanes) * depth * (blocks.bits() + 2) >> 3
            : how.in_whole_vectors(needs.packed_columns) * depth * how.types.weights.bits() >> 3);
    widened_weights = take(how.in_whole_vectors(needs.widened_columns) * depth * how.src_bytes());
    partial_sums = take(needs.has_partial_sums ? needs.mc * columns * word_bytes : 0);
    totals = take(needs.has_totals ? needs.mc * columns * word_bytes : 0);
    strategy = take(needs.strategy_bytes);
    redo = take(how.splits() ? redo_bytes : 0);

    const std::int64_t groups = how.group == 0 ? 0 : core::ceil_div(needs.kc, how.group);
    const std::int64_t row_groups = how.has_row_groups() ? needs.mc * odd_line_pitch(groups) : 0;
    const std::int64_t column_groups = groups * std::min(columns, max_grouped_vectors * how.lanes);
    row_terms = take_arrays(needs.mc);
    column_terms = take_arrays(columns);
    row_group_scales = take_terms(row_groups);
    row_group_sums = take_terms(row_groups);
    column_group_scales = take_terms(column_groups);
    column_group_zero_points = take_terms(column_groups);
    column_group_mins = take_terms(how.types.weights_offsets ? column_groups : 0);
    task_bytes = end == 0 ? 0 : end + page;
}

} // namespace primlet::cpu::gemm
