// The general strategy for a matrix unit. The unit is so fast that the plan is mostly about feeding it: which operand
// stays in L1, whether src is copied, and what is prefetched.
#include "cpu/gemm/split_k.hpp"
#include "cpu/gemm/strategy/block_sizes.hpp"
#include "cpu/gemm/strategy/matrix_call.hpp"
#include "cpu/gemm/strategy/prefetch.hpp"

namespace primlet::cpu::gemm {
namespace {

using std::int64_t;

int64_t steps_in_l1(const job& work) {
    const int64_t l1_bytes = work.host.layout.l1_bytes / work.host.layout.threads_per_core(work.threads);
    return std::clamp<int64_t>(l1_bytes * 2 / 3 / (2 * register_rows * register_row_bytes), 8, 32);
}

/// A single tile of rows stays at any length, since no panel is read twice. Otherwise the weights must come from L2.
/// Tiles then go along the rows of dst, where the hardware prefetcher takes lines from the next task, and blocks are
/// too wide to even out the tasks. So among 16 tasks, keeping the weights instead is up to three times as fast.
bool src_may_stay(const job& work, const thread_grid& grid) {
    const int64_t row_bytes = work.k * work.how.src_bytes();
    return work.reads_panels_in_place() && row_bytes % register_row_bytes == 0 &&
           (work.is_one_tile() ||
            (row_bytes <= steps_in_l1(work) * register_row_bytes && fits_l2(work, grid) && grid.tasks <= 2));
}

bool src_stays(const job& work, const partition& parts) {
    return src_may_stay(work, parts.grid) &&
           (work.is_one_tile() || parts.columns.nc >= std::min<int64_t>(parts.rows.mc, 128));
}

int64_t choose_kc(const job& work, int64_t chunk_length) {
    if (streams_panels(work))
        return kc_for_one_tile(work, chunk_length);
    return takes_bands(work) ? even_kc(work, chunk_length, 64 * work.layout.format->kr)
                             : kc_for_l2(work, chunk_length, !work.is_packed());
}

int64_t choose_strips(const job& work, const thread_grid& grid, const row_cut& rows, int64_t kc) {
    if (takes_bands(work))
        return strips_for_staging(work, rows.mc, kc);
    if (work.k > kc) // Each block reads several pieces of src anew, so it stays wide.
        return strips_for_l2(work, rows.mc, kc);
    // Where src stays, each block loads it anew, which costs blocks of 128 columns an eighth.
    const int64_t least_columns = src_may_stay(work, grid) && !work.is_one_tile() ? 1024 : 0;
    return std::min(strips_for_l2(work, rows.mc, kc),
                    strips_for_balance(work, grid, rows, {work.is_one_tile() ? 32 : 8, least_columns}));
}

blocking plan_matrix_unit(const job& work) {
    const int64_t chunk_length = usual_chunk_length(work);
    const int64_t kc = choose_kc(work, chunk_length);
    const int64_t most_rows = mc_for_l2(work, kc);
    const thread_grid grid = choose_grid(work, {most_rows, chunk_length});

    // Blocks that must stay wide can even out the tasks only by their rows, so each cell gets several short ones.
    const bool stays_wide = work.k > kc && grid.tasks > 1 && work.reads_panels_in_place();
    const int64_t balanced_rows = core::round_up(std::max<int64_t>(grid.cell_rows / 8, 128), work.micro.mr);
    const row_cut rows = cut_rows(work, grid, stays_wide ? std::min(most_rows, balanced_rows) : most_rows);
    const partition parts{grid, rows, cut_columns(work, grid, choose_strips(work, grid, rows, kc))};

    // Rows that pass through L1 gain from a copy even if they are aligned.
    const bool stays = src_stays(work, parts);
    const int64_t served_columns = work.k > kc ? parts.columns.nc : grid.cell_strips * work.micro.nr;
    const bool has_parts = !stays && kc * work.how.src_bytes() > steps_in_l1(work) * register_row_bytes;
    return {.parts = parts,
            .chunk_length = chunk_length,
            .kc = kc,
            .copies_src =
                must_copy_src(work) || should_align_src(work, served_columns) || (!stays && served_columns >= 256),
            .packs_weights = !work.is_packed(),
            .stages_whole_block = takes_bands(work) || work.reads_panels_in_place(),
            .strategy_bytes = has_parts ? rows.mc * work.micro.nr * word_bytes : 0};
}

/// One call takes all the whole panels that are at hand.
void multiply(block& own) {
    const job& work = own.place.work;
    const blocking& sizes = own.place.planned.sizes;
    const core::range columns = own.place.columns;
    const residency in_l1{src_stays(work, sizes.parts), steps_in_l1(work)};
    const bool leaves_l2 = !fits_l2(work, sizes.parts.grid);
    // Many tasks each have room for their share of a layer, but the model's other layers have pushed it out.
    const bool has_cold_weights = leaves_l2 || (work.is_packed() && sizes.parts.grid.tasks > 2);
    const bool prefetches_weights = has_cold_weights && !(work.is_one_tile() && work.is_packed()) && !takes_bands(work);

    if (sizes.stages_whole_block)
        own.weights.stage(own.depth(), columns);
    for (int64_t column = columns.begin, width = 0; column < columns.end; column += width) {
        const int64_t whole_panels = (work.layout.padded(columns.end) - column) & -work.layout.panel_width;
        width = sizes.stages_whole_block && whole_panels > 0 ? whole_panels : work.layout.width_at(column);
        if (!sizes.stages_whole_block)
            own.weights.stage(own.depth(), {column, std::min(column + width, work.n)});
        tile_args corner{};
        corner.own_weights = streams_panels(work) ? single_tile_prefetch(own) : prefetching::by_hardware;
        matrix_args call = matrix_call(own, column, width, corner);
        call.in_l1 = in_l1;
        call.prefetches_dst = leaves_l2;
        if (prefetches_weights)
            call.next = next_panels(own, column, width, in_l1.src_stays);
        work.micro.matrix_unit->multiply(call);
    }
}

} // namespace

constinit const strategy strategies::matrix_unit{
    "matrix_unit", [](const job& work) { return work.micro.matrix_unit != nullptr; }, plan_matrix_unit, multiply};

} // namespace primlet::cpu::gemm
