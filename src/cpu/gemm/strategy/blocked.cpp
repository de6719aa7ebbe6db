// The general strategy, for any product on the vector units. Loops, outermost first: kc, strip, tile of rows.
#include "cpu/gemm/split_k.hpp"
#include "cpu/gemm/strategy/block_sizes.hpp"
#include "cpu/gemm/strategy/strip.hpp"

namespace primlet::cpu::gemm {
namespace {

/// Two cores that keep reading the same lines of src slow each other by up to a tenth. Rotation keeps them apart if
/// they have enough blocks, and otherwise a copy does, which so many columns repay.
bool should_copy_src(const job& work, const thread_grid& grid, const row_cut& rows, std::int64_t kc) {
    return rows.in_cell < grid.columns && work.m > 2 * work.micro.mr && work.k <= kc &&
           grid.cell_strips * work.micro.nr >= 768;
}

blocking plan_blocked(const job& work) {
    const std::int64_t chunk_length = usual_chunk_length(work);
    const bool packs_weights = should_pack_weights(work);
    const std::int64_t kc = kc_for_l2(work, chunk_length, packs_weights);
    const std::int64_t most_rows = mc_for_l2(work, kc);
    const thread_grid grid = choose_grid(work, {most_rows, chunk_length});
    const row_cut rows = cut_rows(work, grid, most_rows);
    const bool copies_src = must_copy_src(work) || should_copy_src(work, grid, rows, kc);

    // Each block would copy several pieces of src anew, so such blocks stay wide.
    const std::int64_t strips = copies_src && work.k > kc ? grid.cell_strips : strips_for_balance(work, grid, rows, {});
    return {.parts = {grid, rows, cut_columns(work, grid, std::min(strips, strips_for_l2(work, rows.mc, kc)))},
            .chunk_length = chunk_length,
            .kc = kc,
            .copies_src = copies_src,
            .packs_weights = packs_weights};
}

void multiply(block& own) {
    const kernel& micro = own.place.work.micro;
    multiply_strips(own, {.widest = micro.nr, .prefetches_scales = micro.is_stationary});
}

} // namespace

constinit const strategy strategies::blocked{"blocked", [](const job&) { return true; }, plan_blocked, multiply};

} // namespace primlet::cpu::gemm
