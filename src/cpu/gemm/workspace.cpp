#include "cpu/gemm/workspace.hpp"

#include <utility>

namespace primlet::cpu::gemm {

workspace_layout::workspace_layout(const method& how, const workspace_needs& needs) {
    constexpr std::int64_t line = 64;
    constexpr std::int64_t page = 4096;
    std::int64_t end = 0;
    const auto take = [&](std::int64_t bytes) { return std::exchange(end, end + ((bytes + line - 1) & -line)); };
    const auto take_arrays = [&](std::int64_t arrays, std::int64_t count) {
        const std::int64_t pitch = how.types.all_f32 ? 0 : (count * word_bytes + line - 1) & -line;
        return term_arrays{take(arrays * pitch), pitch};
    };

    // Rows of src are padded to whole lines, and then to an odd number of them, so that they do not alias.
    const std::int64_t depth = how.types.all_f32 ? (needs.kc + 15) & -16 : (needs.kc + line - 1) & -line;
    src_stride = depth * how.src_bytes() | line;
    take(needs.copies_src ? needs.mc * src_stride : 0);

    const std::int64_t columns = how.in_whole_vectors(needs.nc);
    packed_weights = take(how.in_whole_vectors(needs.packed_columns) * depth * how.types.weights.bits() >> 3);
    widened_weights = take(how.in_whole_vectors(needs.widened_columns) * depth * how.src_bytes());
    partial_sums = take(needs.has_partial_sums ? needs.mc * columns * word_bytes : 0);
    totals = take(needs.has_totals ? needs.mc * columns * word_bytes : 0);
    strategy = take(needs.strategy_bytes);

    const std::int64_t groups = how.group == 0 ? 0 : core::ceil_div(needs.kc, how.group);
    row_terms = take_arrays(4, needs.mc);
    column_terms = take_arrays(4, columns);
    row_group_terms = take_arrays(2, how.is_integer() ? needs.mc * groups : 0);
    column_group_terms = take_arrays(2, groups * std::min(columns, max_grouped_vectors * how.lanes));
    task_bytes = end == 0 ? 0 : end + page;
}

} // namespace primlet::cpu::gemm
