// For an N too narrow to fill a vector. Each element of dst is a dot product whose lanes run along K.
#include "cpu/gemm/block.hpp"
#include "cpu/gemm/split_k.hpp"
#include "cpu/gemm/strategy/block_sizes.hpp"

namespace primlet::cpu::gemm {
namespace {

bool fits(const job& work) { return work.layout.format == &formats::f32_columns; }

blocking plan_dots(const job& work) {
    const std::int64_t chunk_length = usual_chunk_length(work);
    // The lanes are added up after each piece, so kc sets the order of the sum, and must not follow the caches.
    const std::int64_t kc = std::min({work.k, chunk_length, max_kc_words});
    const std::int64_t most_rows = mc_for_l2(work, kc);
    const thread_grid grid = choose_grid(work, {most_rows, chunk_length});
    return {.parts = {grid, cut_rows(work, grid, most_rows), {work.n, 1}},
            .chunk_length = chunk_length,
            .kc = kc,
            .copies_src = must_copy_src(work),
            .packs_weights = !work.is_packed() && work.problem.weights.row_stride != 1};
}

/// A tile has so few sums that many are finished together, which gains up to 15%.
void multiply(block& own) {
    const job& work = own.place.work;
    const std::int64_t width = work.how.lanes;
    const std::int64_t at_once = max_tile_floats / width / work.micro.mr * work.micro.mr;
    own.weights.stage(own.depth(), own.place.columns);
    tile_args args{};
    own.weights.bind(0, width, args);
    for (std::int64_t first = 0; first < own.place.rows.size(); first += at_once) {
        const std::int64_t rows = std::min(at_once, own.place.rows.size() - first);
        for (std::int64_t row = 0; row < rows; row += work.micro.mr) {
            own.bind_tile(first + row, width, args);
            args.c += own.ends_chunk() ? row * width : 0;
            work.micro.tiles->tiles[1][std::min<std::int64_t>(work.micro.mr, rows - row)](args);
        }
        if (own.ends_chunk())
            own.finish({own.tile_buffer(), width, first, rows, 0, false});
    }
}

} // namespace

constinit const strategy strategies::dots{"dots", fits, plan_dots, multiply};

} // namespace primlet::cpu::gemm
