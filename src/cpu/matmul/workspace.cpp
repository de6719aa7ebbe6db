#include "cpu/matmul/workspace.hpp"

#include <utility>

namespace primlet::cpu {

block_workspace::block_workspace(const gemm_method& method, const weights_layout& layout, const blocking& sizes,
                                 bool plain)
    : end(0) {
    constexpr std::int64_t line = 64;
    const auto take = [&](std::int64_t bytes) { return std::exchange(end, end + core::round_up(bytes, line)); };
    const auto take_arrays = [&](std::int64_t arrays, std::int64_t count, std::int64_t& pitch) {
        pitch = method.types.is_plain_f32 ? 0 : core::round_up(count * word_bytes, line);
        return take(arrays * pitch);
    };

    // An odd number of lines, so that the rows of a tile fall in different cache sets.
    const std::int64_t depth = core::round_up(sizes.kc, layout.interleave > 1 ? line : 16);
    src_stride = depth * method.src_bytes() | line;
    take(sizes.copy_src ? sizes.mc * src_stride : sizes.copy_src_tail ? sizes.mc * register_row_bytes : 0);

    const std::int64_t columns = layout.padded(sizes.nc);
    const std::int64_t strip = layout.as_dots                               ? layout.n
                               : sizes.along_rows || sizes.packs_whole_rows ? columns
                                                                            : std::min(columns, method.strip_width);
    plain_weights = take(plain ? layout.rows_for(depth) * layout.cell_bytes * strip : 0);
    expanded_weights = take(sizes.expand_weights ? depth * method.src_bytes() * strip : 0);
    sums = take(std::min(layout.k, sizes.stretch) > sizes.kc ? sizes.mc * columns * word_bytes : 0);
    totals = take(layout.k > sizes.stretch && !sizes.shares_depth ? sizes.mc * columns * word_bytes : 0);
    const bool has_parts = sizes.on_matrix_unit && !sizes.src_stays &&
                           sizes.kc * method.src_bytes() > sizes.steps_in_l1 * register_row_bytes;
    panel_sums = take(has_parts ? sizes.mc * std::min(columns, layout.panel_width) * word_bytes : 0);
    weights_tails = take(sizes.on_matrix_unit && sizes.along_rows ? columns * register_row_bytes : 0);

    const std::int64_t runs = method.run == 0 ? 0 : core::ceil_div(sizes.kc, method.run);
    row_terms = take_arrays(4, sizes.mc, row_pitch);
    column_terms = take_arrays(4, columns, column_pitch);
    row_run_terms = take_arrays(2, method.is_integer() ? sizes.mc * runs : 0, row_run_pitch);
    column_run_terms = take_arrays(2, runs * std::min(columns, 8 * layout.lanes), column_run_pitch);
}

} // namespace primlet::cpu
