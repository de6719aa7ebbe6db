// For a K so short that writing dst takes longer than the products. Going down a strip would write a line or two of
// each row, which no prefetcher follows, so here the tiles go along the rows.
#include "cpu/gemm/strategy/block_sizes.hpp"
#include "cpu/gemm/strategy/strip.hpp"

namespace primlet::cpu::gemm {
namespace {

using std::int64_t;

bool fits(const job& work) {
    return work.how.group == 0 && work.k > 0 && work.k <= std::clamp<int64_t>(work.n / 4, 128, 256) &&
           work.n > work.micro.nr;
}

blocking plan_small_k(const job& work) {
    const bool packs_weights = should_pack_weights(work);
    const int64_t most_rows = mc_for_l2(work, work.k);
    const thread_grid grid = choose_grid(work, {.mc = most_rows, .chunk_length = work.k, .goes_along_rows = true});

    // A copy of the weights must serve enough tiles.
    const int64_t least_tiles = packs_weights || work.micro.widen != nullptr ? 32 : 4;
    const row_cut rows = cut_rows(work, grid, std::min(most_rows, mc_for_balance(work, grid, least_tiles)));

    // The rows of a block must stay long enough for a prefetcher to follow.
    const int64_t strips =
        rows.in_cell >= 4 ? grid.cell_strips : strips_for_balance(work, grid, rows, {.least_columns = 512});
    return {.parts = {grid, rows, cut_columns(work, grid, std::min(strips, strips_for_staging(work, rows.mc, work.k)))},
            .chunk_length = work.k,
            .kc = work.k,
            .copies_src = must_copy_src(work),
            .packs_weights = packs_weights,
            .stages_whole_block = true};
}

/// Strips of one width, side by side. Setting out on one takes as long as a tile, so it is done once for all.
struct equal_strips {
    strip first;
    int64_t width;
    int64_t count;
    int64_t weights_step; ///< In bytes.

    void multiply_row_of_tiles(int64_t row, int64_t height) {
        const std::byte* const weights = first.args.b.data;
        const int64_t column = first.args.fused.column;
        for (int64_t index = 0; index < count; ++index) {
            first.args.b.data = weights + index * weights_step;
            first.args.fused.column = column + index * width;
            first.multiply_tile(row, height);
        }
        first.args.b.data = weights;
        first.args.fused.column = column;
    }
};

void multiply(block& own) {
    const core::range columns = own.place.columns;
    const int64_t nr = own.place.work.micro.nr;
    own.weights.stage(own.depth(), columns);

    // After the whole strips, what is left takes at most one for each of its vectors.
    core::fixed_vector<equal_strips, max_tile_vectors / 2> sets;
    int64_t tallest = max_tile_rows;
    for (int64_t column = columns.begin; column < columns.end;) {
        const int64_t width = strip_width(own, column, nr);
        const int64_t count = width < nr ? 1 : std::max<int64_t>((columns.end - column) / nr, 1);
        equal_strips& set = sets.push_back({{own, column, width}, width, count, 0});
        if (count > 1)
            set.weights_step = strip{own, column + width, width}.args.b.data - set.first.args.b.data;
        tallest = std::min(tallest, set.first.tallest());
        column += count * width;
    }
    const int64_t rows = own.place.rows.size();
    for_each_tile(rows, core::ceil_div(rows, tallest), [&](int64_t /*tile*/, int64_t row, int64_t height) {
        for (equal_strips& set : sets)
            set.multiply_row_of_tiles(row, height);
    });
}

} // namespace

constinit const strategy strategies::small_k{"small_k", fits, plan_small_k, multiply};

} // namespace primlet::cpu::gemm
