#include "cpu/matmul/plan.hpp"

#include "core/error.hpp"

namespace primlet::cpu {

using core::ceil_div;
using std::int64_t;

gemm_block gemm_plan::block(int64_t unit) const {
    if (sizes.shares_depth)
        unit %= blocks();
    const int64_t cell = unit / steps;
    const int64_t step = unit % steps;
    if (row_blocks == 1 && column_blocks == 1 &&
        grid_columns == 1) { // The divisions below would outlast a small matrix.
        const core::range matrices = core::even_part(shape.batch, grid_rows, cell);
        const int64_t first = matrices.begin + step * series;
        return first < matrices.end
                   ? gemm_block{first, {0, shape.m}, {0, shape.weights.n}, std::min(series, matrices.end - first)}
                   : gemm_block{};
    }
    const int64_t column_slice = cell % grid_columns;
    const core::range own_row_blocks = core::even_part(shape.batch * row_blocks, grid_rows, cell / grid_columns);
    const core::range own_strips = core::even_part(strips(), grid_columns, column_slice);

    int64_t turn = step / column_blocks;
    if (turn >= own_row_blocks.size())
        return {};
    // The cells of a grid row read the same rows of src. Starting each on another block keeps them from all waiting
    // for the same cache lines at once, and lets one's miss fetch a block for the next.
    if (rotate)
        turn = (turn + column_slice) % own_row_blocks.size();
    const int64_t row_block = own_row_blocks.begin + turn;

    const core::range rows = core::even_part(ceil_div(shape.m, row_step()), row_blocks, row_block % row_blocks);
    const core::range columns = core::even_part(own_strips.size(), column_blocks, step % column_blocks);
    const auto column_of = [&](int64_t strip) {
        return std::min((own_strips.begin + strip) * strip_width, shape.weights.n);
    };
    return {row_block / row_blocks,
            {rows.begin * row_step(), std::min(rows.end * row_step(), shape.m)},
            {column_of(columns.begin), column_of(columns.end)}};
}

std::size_t gemm_plan::scratch_per_task() const {
    // A page between tasks, or one's prefetches would take lines that the next is writing.
    return places.end == 0 ? 0 : places.end + page_bytes;
}

std::string gemm_plan::describe() const {
    return core::text(
        "tasks=", tasks, " grid=", grid_rows, 'x', grid_columns,
        sizes.shares_depth ? core::text(" stretches=", stretches) : "", " rotate=", rotate ? "true" : "false",
        " mc=", sizes.mc, " nc=", sizes.nc, " kc=", sizes.kc,
        " tile=", shape.weights.as_dots ? "dots" : core::text(tile_rows, 'x', strip_width),
        " copy=", sizes.copy_src ? (sizes.copy_weights ? "both" : "src") : (sizes.copy_weights ? "weights" : "none"),
        sizes.expand_weights ? " expand=true" : "", sizes.src_stays ? " stays=src" : "",
        sizes.along_rows ? " order=rows" : "", series > 1 ? core::text(" series=", series) : "",
        " scratch=", scratch_per_task() * tasks + shared_scratch());
}

} // namespace primlet::cpu
