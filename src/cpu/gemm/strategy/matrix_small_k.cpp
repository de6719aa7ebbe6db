// The small_k strategy for a matrix unit: one call takes a whole block, and goes along the rows of dst.
#include "cpu/gemm/strategy/block_sizes.hpp"
#include "cpu/gemm/strategy/matrix_call.hpp"

namespace primlet::cpu::gemm {
namespace {

using std::int64_t;

/// Under one or two panels this order also suits a longer K, since it is src that is then best kept in L1.
bool fits(const job& work) {
    return work.micro.matrix_unit != nullptr && work.micro.matrix_unit->multiply_small_k != nullptr &&
           work.k * work.how.src_bytes() <= (work.n <= 2 * work.micro.nr ? 1024 : 256);
}

blocking plan_small_k(const job& work) {
    const int64_t most_rows = mc_for_l2(work, work.k);
    const thread_grid grid = choose_grid(work, {.mc = most_rows, .chunk_length = work.k, .goes_along_rows = true});

    // A copy of the weights must serve enough tiles.
    const int64_t least_tiles = work.is_packed() ? 1 : 32;
    const row_cut rows = cut_rows(work, grid, std::min(most_rows, mc_for_balance(work, grid, least_tiles)));
    const int64_t strips = rows.in_cell >= 4 || grid.columns == 1
                               ? grid.cell_strips
                               : strips_for_balance(work, grid, rows, {.blocks_per_task = 8});
    const column_cut columns = cut_columns(work, grid, std::min(strips, strips_for_staging(work, rows.mc, work.k)));

    // The kernel shapes its registers for rows of under one step, so whole words need no padding there.
    const int64_t row_bytes = work.k * work.how.src_bytes();
    const bool is_short_step = row_bytes < register_row_bytes && row_bytes % word_bytes == 0;
    const bool must_copy = is_short_step ? !can_read_src(work) : must_copy_src(work);
    return {.parts = {grid, rows, columns},
            .chunk_length = work.k,
            .kc = work.k,
            .copies_src = must_copy || should_align_src(work, grid.cell_strips * work.micro.nr),
            .packs_weights = !work.is_packed(),
            .stages_whole_block = true,
            .strategy_bytes = work.layout.padded(columns.nc) * register_row_bytes};
}

void multiply(block& own) {
    const job& work = own.place.work;
    const thread_grid& grid = own.place.planned.sizes.parts.grid;
    own.weights.stage(own.depth(), own.place.columns);
    tile_args corner{};
    matrix_args call = matrix_call(own, own.place.columns.begin, work.layout.padded(own.place.columns.size()), corner);

    // The kernel has little to hide prefetches behind, so it waits until dst alone has left L2.
    const double outputs = static_cast<double>(grid.cell_rows) * static_cast<double>(grid.cell_strips * work.micro.nr);
    call.prefetches_dst = outputs * work.problem.dst.type.bytes() > work.l2_bytes();
    work.micro.matrix_unit->multiply_small_k(call);
}

} // namespace

constinit const strategy strategies::matrix_small_k{"matrix_small_k", fits, plan_small_k, multiply};

} // namespace primlet::cpu::gemm
