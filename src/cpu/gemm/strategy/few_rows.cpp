// For packed weights under one tile of rows, as in decoding. The time goes to reading the weights, so each panel
// streams from end to end, and narrow types are widened in registers.
#include "cpu/gemm/split_k.hpp"
#include "cpu/gemm/strategy/block_sizes.hpp"
#include "cpu/gemm/strategy/prefetch.hpp"
#include "cpu/gemm/strategy/strip.hpp"

namespace primlet::cpu::gemm {
namespace {

blocking plan_few_rows(const job& work) {
    const std::int64_t chunk_length = usual_chunk_length(work);
    const std::int64_t kc = kc_for_one_tile(work, chunk_length);
    const thread_grid grid = choose_grid(work, {work.m, chunk_length});
    const row_cut rows = cut_rows(work, grid, work.m);

    // One or two rows run faster over several strips, unless that leaves too few blocks to even out the tasks.
    const std::int64_t spanned = work.m <= 2 && grid.cell_strips >= 16 ? 4 / work.m : 1;
    const std::int64_t strips = strips_for_balance(work, grid, rows, {.strips_multiple = spanned});
    return {.parts = {grid, rows, cut_columns(work, grid, std::min(strips, strips_for_l2(work, rows.mc, kc)))},
            .chunk_length = chunk_length,
            .kc = kc,
            .copies_src = must_copy_src(work),
            .packs_weights = false};
}

void multiply(block& own) {
    multiply_strips(own,
                    {.widest = widest_tile(own), .own_weights = single_tile_prefetch(own), .prefetches_scales = true});
}

} // namespace

constinit const strategy strategies::few_rows{"few_rows", streams_panels, plan_few_rows, multiply};

} // namespace primlet::cpu::gemm
