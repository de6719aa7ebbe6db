// For an N too narrow to fill a vector. Each element of dst is a dot product whose lanes run along K.
#include "cpu/gemm/split_k.hpp"
#include "cpu/gemm/strategy/block_sizes.hpp"
#include "cpu/gemm/strategy/strip.hpp"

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

} // namespace

constinit const strategy strategies::dots{"dots", fits, plan_dots, multiply_usual_strips};

} // namespace primlet::cpu::gemm
