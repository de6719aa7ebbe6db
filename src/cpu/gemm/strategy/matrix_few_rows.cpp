// For a few split rows under float weights on a matrix unit, as in decoding. The kernel reads packed and plain weights
// where they lie, and pieces are as long as they can be, so that the weights stream.
#include "cpu/gemm/strategy/split_calls.hpp"

namespace primlet::cpu::gemm {
namespace {

using std::int64_t;

bool has_dense_columns(const job& work) {
    return work.layout.format == &formats::f32 && work.problem.weights.row_stride == 1;
}

bool fits(const job& work) {
    return work.micro.matrix_unit != nullptr && work.micro.matrix_unit->multiply_few_rows != nullptr &&
           work.m <= register_rows && work.k % step_depth == 0 && work.how.types.src == PRIMLET_F32 &&
           work.how.group == 0 && (work.is_packed() || can_read_plain_weights(work) || has_dense_columns(work));
}

weights_order order_for(const job& work) {
    if (work.is_packed())
        return weights_order::panels;
    if (!can_read_plain_weights(work))
        return weights_order::columns;
    // Bands are up to twice as fast as strips if each task has long rows, and otherwise slower.
    return work.n >= least_band_columns * work.threads ? weights_order::bands : weights_order::strips;
}

/// Plain weights that end within a vector have their last panel packed, which takes room for each piece.
int64_t longest_piece(const job& work) {
    if (order_for(work) == weights_order::bands)
        return step_depth;
    const int64_t longest = src_terms_bytes(work) / (work.m * work.how.src_bytes());
    return work.is_packed() || work.layout.padded(work.n) == work.n ? longest : std::min(longest, split_piece_length);
}

blocking plan_few_rows(const job& work) {
    const int64_t chunk_length = usual_chunk_length(work);
    const thread_grid grid = choose_grid(work, {work.m, chunk_length});
    const row_cut rows = cut_rows(work, grid, work.m);
    const int64_t longest = longest_piece(work);
    const bool adds_chunks = grid.chunks == 1 && chunk_length <= longest;
    const int64_t depth = grid.chunks == 1 ? work.k : chunk_length;
    const int64_t kc = adds_chunks ? std::min(work.k, longest / chunk_length * chunk_length)
                                   : even_length(std::min(work.k, chunk_length), longest, step_depth);

    // Each block splits src anew if it has several pieces, so it then stays wide.
    const int64_t strips = depth > kc ? grid.cell_strips : strips_for_balance(work, grid, rows, {});
    return {.parts = {grid, rows, cut_columns(work, grid, std::min(strips, max_nc_with_terms / work.micro.nr))},
            .chunk_length = adds_chunks ? std::max(work.k, chunk_length) : chunk_length,
            .kc = kc,
            .copies_src = true,
            .packs_weights = false,
            .strategy_bytes = split_workspace_bytes(work.micro.split.terms, 0)};
}

/// One call takes all the whole panels, and another any last one.
void multiply(block& own) {
    const job& work = own.place.work;
    const core::range columns = own.place.columns;
    own.weights.stage(own.depth(), columns);
    for (int64_t column = columns.begin, width = 0; column < columns.end; column += width) {
        const int64_t whole_panels = (columns.end - column) & -work.layout.panel_width;
        width = whole_panels > 0 ? whole_panels : work.layout.width_at(column);
        tile_args corner{};
        matrix_args call = terms_call(own, column, width, corner);
        call.split.order = corner.columns < width ? weights_order::panels : order_for(work);
        call.split.ends_share = ends_share(own, column + width);
        work.micro.matrix_unit->multiply_few_rows(call);
    }
}

} // namespace

constinit const strategy strategies::matrix_few_rows{"matrix_few_rows", fits, plan_few_rows, multiply};

} // namespace primlet::cpu::gemm
