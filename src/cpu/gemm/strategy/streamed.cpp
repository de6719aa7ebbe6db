// For plain weights with dense rows, under a few rows of src. No prefetcher follows a strip down such weights, so a
// piece of K is only a band of their rows, which are read along their whole length. f32 is read in place, and narrower
// types are packed a band at a time.
#include "cpu/gemm/split_k.hpp"
#include "cpu/gemm/strategy/block_sizes.hpp"
#include "cpu/gemm/strategy/strip.hpp"
#include "cpu/runtime/aliasing.hpp"

namespace primlet::cpu::gemm {
namespace {

using std::int64_t;

bool comes_from_afar(const job& work) {
    return work.weights_bytes(work.problem.batch_count * work.n) > 2 * work.l2_bytes();
}

bool fits(const job& work) {
    // A prefetcher that follows many rows keeps up while several tiles pass over them.
    if (can_read_plain_weights(work))
        return work.m <= (work.host.tuned.prefetched_rows >= 64 ? 3 : 1) * work.micro.mr;
    const int64_t least_columns = work.is_one_tile() && comes_from_afar(work) ? work.micro.nr : least_band_columns;
    return can_pack_bands(work) && work.m <= 12 && work.n >= least_columns;
}

/// Tasks that shared N would cut up the rows of the weights, so under one tile they get short chunks of K to share.
int64_t choose_chunk_length(const job& work) {
    if (!work.how.types.all_f32 || !work.is_one_tile() || work.n <= 128 || work.k < least_split_depth)
        return usual_chunk_length(work);
    return even_chunks(work.k, std::clamp<int64_t>(core::ceil_div(work.k, 16), 256, longest_chunk));
}

int64_t band_rows(const job& work) {
    if (!can_read_plain_weights(work))
        return 32 * work.layout.format->kr;
    const int64_t stride = std::max<int64_t>(std::abs(work.problem.weights.row_stride), 1);
    return std::max<int64_t>((work.is_one_tile() ? 32768 : 16384) / stride, work.host.tuned.prefetched_rows);
}

blocking plan_streamed(const job& work) {
    const bool packs = !can_read_plain_weights(work);
    const int64_t chunk_length = choose_chunk_length(work);
    const int64_t kc = even_kc(work, chunk_length, band_rows(work));
    const thread_grid grid = choose_grid(work, {work.m, chunk_length});
    const row_cut rows = cut_rows(work, grid, work.m);
    const int64_t strips = packs ? strips_for_staging(work, rows.mc, kc) : strips_for_l2(work, rows.mc, kc);
    return {.parts = {grid, rows, cut_columns(work, grid, strips)},
            .chunk_length = chunk_length,
            .kc = kc,
            .copies_src = must_copy_src(work),
            .packs_weights = packs,
            .stages_whole_block = true};
}

void multiply(block& own) {
    const job& work = own.place.work;
    own.weights.stage(own.depth(), own.place.columns, comes_from_afar(work));
    // A prefetch in rows that alias would push out of L1 what the next tile reads, which costs a quarter.
    const bool rereads_aliasing_rows = can_read_plain_weights(work) && !work.is_one_tile() &&
                                       rows_alias(16, work.problem.weights.row_stride * word_bytes);
    multiply_strips(own,
                    {widest_tile(own), rereads_aliasing_rows ? prefetching::by_hardware : prefetching::one_stream});
}

} // namespace

constinit const strategy strategies::streamed{"streamed", fits, plan_streamed, multiply};

} // namespace primlet::cpu::gemm
