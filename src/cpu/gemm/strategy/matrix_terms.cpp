// The strategy for split operands on a matrix unit. A block splits its rows of src for each piece of K, and the kernel
// splits the weights as it goes. So blocks are tall, and those of one piece are narrow, since they can share their src.
#include "cpu/gemm/strategy/prefetch.hpp"
#include "cpu/gemm/strategy/split_calls.hpp"

namespace primlet::cpu::gemm {
namespace {

using core::ceil_div;
using core::round_up;
using std::int64_t;

int64_t choose_kc(const job& work, int64_t chunk_length) {
    const int64_t longest = work.is_one_tile() && work.is_packed()
                                ? src_terms_bytes(work) / (work.m * work.how.src_bytes())
                            : takes_bands(work) ? 2 * step_depth
                                                : split_piece_length;
    const int64_t group = work.how.group;
    const int64_t depth = std::min(work.k, chunk_length);
    return std::min(depth, even_length(depth, group != 0 ? std::min(longest, max_groups_in_kc * group) : longest,
                                       std::max({group, step_depth, int64_t{work.how.types.blocks.block_elements()}})));
}

int64_t choose_strips(const job& work, const thread_grid& grid, const row_cut& rows, int64_t kc, bool has_pieces) {
    const int64_t most = max_nc_with_terms / work.micro.nr;
    if (takes_bands(work))
        return can_read_plain_weights(work) ? most : strips_for_staging(work, rows.mc, kc);
    if (!has_pieces)
        return std::min(most, strips_for_balance(work, grid, rows,
                                                 {.blocks_per_task = work.is_one_tile() ? 32 : 8,
                                                  .strips_multiple = work.how.group != 0 ? 2 : 1}));

    // Each block splits src anew, which only a few rows or many columns can afford.
    const int64_t least_columns = std::clamp<int64_t>(32 * rows.mc, 64, 768);
    return std::min({most, max_split_partial_sums / (rows.mc * work.micro.nr),
                     strips_for_balance(work, grid, rows, {.blocks_per_task = 8, .least_columns = least_columns})});
}

blocking plan_terms(const job& work) {
    const int64_t chunk_length = usual_chunk_length(work);
    const int64_t kc = choose_kc(work, chunk_length);
    const int64_t mr = work.micro.mr;
    const int64_t most_rows =
        std::clamp(src_terms_bytes(work) / (round_up(kc, 64) * work.how.src_bytes()) / mr * mr, mr, max_mc);

    // Under split-K, a chunk of one piece can have narrow blocks, so that fast tasks take over from slow ones.
    block_costs costs{most_rows, chunk_length};
    if (chunk_length <= kc && !work.is_one_tile()) {
        costs.gain_from_split_k = 1.5;
        costs.most_shared_floats = max_split_shared_floats;
    }
    const thread_grid grid = choose_grid(work, costs);
    const row_cut rows = cut_rows(work, grid, most_rows);
    const bool has_pieces = (grid.chunks > 1 ? chunk_length : work.k) > kc;
    const bool packs_weights = !work.is_packed() && !can_read_plain_weights(work);
    // The kernel can add a chunk of one piece itself, which spares each tile a way through the block's totals.
    const bool adds_chunks = grid.chunks == 1 && work.how.group == 0 && kc == chunk_length;
    return {.parts = {grid, rows, cut_columns(work, grid, choose_strips(work, grid, rows, kc, has_pieces))},
            .chunk_length = adds_chunks ? work.k : chunk_length,
            .kc = kc,
            .copies_src = true,
            .packs_weights = packs_weights,
            .stages_whole_block = packs_weights && takes_bands(work),
            .strategy_bytes = split_workspace_bytes(work.micro.split.terms, rows.mc)};
}

/// A part takes 16 KiB of L1 for each term. A single tile keeps none there, and spends less on setting out on long
/// ones.
int64_t part_steps(const job& work, int64_t steps) {
    const int64_t most = work.is_one_tile() && work.layout.panel_width == work.micro.mr ? max_split_steps : 8;
    return even_length(steps, most, std::max<int64_t>(work.how.group / step_depth, 1));
}

/// One call takes all the whole panels that are at hand.
int64_t width_of_call(const job& work, int64_t column, int64_t end) {
    const int64_t panel_width = work.layout.panel_width;
    const int64_t most = !work.is_packed() && !takes_bands(work) ? panel_width
                         : work.how.group != 0                   ? max_grouped_vectors * work.how.lanes
                                                                 : INT64_MAX;
    const int64_t whole_panels = std::min(end - column, most) & -panel_width;
    return whole_panels > 0 ? whole_panels : work.layout.width_at(column);
}

/// The kernel prefetches packed weights itself. This is what else the next call reads.
prefetch_region read_next(const block& own, int64_t column, int64_t width) {
    const job& work = own.place.work;
    if (work.is_packed()) {
        const prefetch_walk scales = next_scales(own, column, width);
        return {scales.first, scales.step, scales.count > 0 ? ceil_div(own.depth().size(), work.how.group) : 0,
                scales.count * 64};
    }
    if (takes_bands(work))
        return column == own.place.columns.begin ? next_panels(own, column, own.place.columns.size(), true)
                                                 : prefetch_region{};
    // A single tile has too little work to hide a prefetch behind.
    return work.is_one_tile() ? prefetch_region{} : next_panels(own, column, width, true);
}

/// The sums so far have left L2 since the last chunk, so they are prefetched a panel ahead.
prefetch_region partial_sums_of(const matrix_args& call, int64_t panel_width) {
    const float* const sums = call.corner.start != nullptr ? call.corner.start : call.corner.c;
    const int64_t column_bytes = call.rows * word_bytes;
    return {reinterpret_cast<std::uintptr_t>(sums) + panel_width * column_bytes, 0, call.width > panel_width ? 1 : 0,
            (call.width - panel_width) * column_bytes};
}

void multiply(block& own) {
    const job& work = own.place.work;
    const blocking& sizes = own.place.planned.sizes;
    const core::range columns = own.place.columns;
    const residency in_l1{.steps_in_l1 = part_steps(work, ceil_div(own.depth().size(), step_depth))};

    // Where dst has left L2, its prefetch makes the product up to 1.5 times as fast.
    const bool prefetches_output = own.ends_chunk() && !fits_l2(work, sizes.parts.grid);

    if (sizes.stages_whole_block)
        own.weights.stage(own.depth(), columns);
    for (int64_t column = columns.begin, width = 0; column < columns.end; column += width) {
        width = width_of_call(work, column, columns.end);
        if (!sizes.stages_whole_block)
            own.weights.stage(own.depth(), {column, std::min(column + width, work.n)});
        tile_args corner{};
        matrix_args call = terms_call(own, column, width, corner);
        call.in_l1 = in_l1;
        call.next = call.split.chunk_steps != 0 && work.is_packed() ? partial_sums_of(call, work.layout.panel_width)
                                                                    : read_next(own, column, width);
        if (prefetches_output)
            call.split.first_output = own.output_of(corner.fused.column, work.layout.panel_width);
        work.micro.matrix_unit->multiply(call);
    }
}

} // namespace

constinit const strategy strategies::matrix_terms{
    "matrix_terms", [](const job& work) { return work.micro.matrix_unit != nullptr && work.how.splits(); }, plan_terms,
    multiply};

} // namespace primlet::cpu::gemm
