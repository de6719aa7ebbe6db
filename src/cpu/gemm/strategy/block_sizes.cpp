#include "cpu/gemm/strategy/block_sizes.hpp"

#include "cpu/gemm/cost.hpp"
#include "cpu/gemm/split_k.hpp"
#include "cpu/gemm/workspace.hpp"
#include "cpu/runtime/aliasing.hpp"

namespace primlet::cpu::gemm {
namespace {

using core::ceil_div;
using core::round_up;
using std::int64_t;

/// A piece that is a little too long costs less than a second pass over the sums, so only `longest` is strict.
int64_t even_pieces(const job& work, int64_t depth, int64_t wanted, int64_t longest) {
    const method& how = work.how;
    if (how.group != 0)
        longest = std::min(longest, (work.micro.is_stationary ? 4 : 1) * max_groups_in_kc * how.group);
    wanted = std::min(wanted, longest);
    if (depth <= wanted)
        return std::max<int64_t>(depth, 1);
    const int64_t multiple = how.types.all_f32 ? 4
                                               : std::max({register_row_bytes, how.group, how.types.quantize_src,
                                                           int64_t{how.types.blocks.block_elements()}});
    const int64_t pieces = std::max((depth + wanted / 2 - 1) / wanted, ceil_div(depth, longest));
    return std::min(depth, length_of_parts(depth, pieces, multiple));
}

} // namespace

bool must_copy_src(const job& work) {
    if (!can_read_src(work))
        return true;
    const int64_t row_bytes = work.k * work.how.src_bytes();
    if (work.micro.matrix_unit != nullptr) // The kernel reads whole steps, which only a copy is padded to.
        return row_bytes % step_bytes_for(work.how.group) != 0;
    return work.layout.padded_depth(work.k) != work.k &&
           !(work.micro.tiles->takes_ragged_src && row_bytes >= word_bytes);
}

int64_t kc_for_l2(const job& work, int64_t chunk_length, bool packs_weights) {
    if (work.k <= least_kc)
        return std::max<int64_t>(work.k, 1);

    // This piece of a strip and the next one share a quarter of L2. Pieces that fit L1 are up to a third slower,
    // because a whole block of sums is then stored and loaded far more often.
    int64_t kc = std::clamp<int64_t>(work.l2_words / 8 / work.micro.nr, least_kc, max_kc_words) * work.per_word();

    // L2 must also hold the prefetched rows of the next piece of plain weights, which may alias there.
    if (packs_weights) {
        const int64_t stride = work.problem.weights.row_stride * work.layout.format->bits / 8;
        kc = std::min(kc, std::max<int64_t>(rows_cached(stride, work.l2_words * word_bytes), 256));
    }

    // Each block of rows packs or widens the weights anew, so a small L2 must have room for a tall block.
    if ((packs_weights || work.micro.widen != nullptr) && work.micro.matrix_unit == nullptr) {
        const int64_t row_words = work.l2_words * 3 / 8 / std::min<int64_t>(work.m, 128);
        kc = std::min(kc, std::max<int64_t>(row_words, 192) * work.per_word());
    }
    return even_kc(work, chunk_length, kc);
}

int64_t kc_for_one_tile(const job& work, int64_t chunk_length) {
    const int64_t longest = std::min(longest_chunk, max_src_block_words * 4 / 5 / work.micro.mr * work.per_word());
    return even_pieces(work, std::min(work.k, chunk_length), longest, longest);
}

int64_t even_kc(const job& work, int64_t chunk_length, int64_t wanted) {
    return even_pieces(work, std::min(work.k, chunk_length), wanted, max_kc_words * work.per_word());
}

int64_t mc_for_l2(const job& work, int64_t kc) {
    const int64_t block_words = work.micro.matrix_unit != nullptr
                                    ? std::min(work.l2_words / 2, 2 * max_src_block_words)
                                    : std::min(work.l2_words * 3 / 8, max_src_block_words);
    const int64_t group_terms = work.how.has_row_groups() ? 2 * ceil_div(kc, work.how.group) : 0;
    const int64_t row_words = kc * work.how.src_bytes() / word_bytes + 32 + group_terms;
    return std::max<int64_t>(std::min(block_words / row_words, max_mc) / work.micro.mr, 1) * work.micro.mr;
}

int64_t mc_for_balance(const job& work, const thread_grid& grid, int64_t least_tiles) {
    if (grid.tasks == 1)
        return max_mc;
    const int64_t mr = work.micro.mr;
    const double tile_ns = compute_ns(work, mr, ceil_div(work.n, grid.columns));
    return mr * std::max({grid.cell_rows / 16 / mr, least_tiles, static_cast<int64_t>(least_unit_ns / tile_ns)});
}

int64_t strips_for_l2(const job& work, int64_t mc, int64_t kc) {
    const int64_t strips = work.how.types.all_f32 ? work.n : max_nc_with_terms / work.micro.nr;
    if (work.k <= kc)
        return strips;
    return std::clamp<int64_t>(std::min(work.l2_words / 4, max_partial_sums) / (mc * work.micro.nr), 1, strips);
}

int64_t strips_for_staging(const job& work, int64_t mc, int64_t kc) {
    const int64_t bits = work.micro.widen != nullptr ? 8 * work.how.src_bytes() : work.layout.format->bits;
    const int64_t column_words = padded_kc(work.how, kc) * bits / 32;
    return std::clamp<int64_t>(std::min(work.l2_words / 4, max_staged_words) / (column_words * work.micro.nr), 1,
                               strips_for_l2(work, mc, kc));
}

int64_t strips_for_balance(const job& work, const thread_grid& grid, const row_cut& rows, const balance& wanted) {
    if (grid.tasks == 1 || (grid.chunks > 1 && !work.how.splits()))
        return grid.cell_strips;
    const auto worth_a_unit = static_cast<int64_t>(least_unit_ns / block_ns(work, rows.mc, work.micro.nr)) + 1;
    return std::max({round_up(worth_a_unit, wanted.strips_multiple), wanted.least_columns / work.micro.nr,
                     grid.cell_strips * rows.in_cell / wanted.blocks_per_task});
}

} // namespace primlet::cpu::gemm
