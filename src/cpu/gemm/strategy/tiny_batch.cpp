// For a batch of tiny f32 matrices. Setting out on a block takes about 150 ns, far longer than such a product, so here
// a block spans many matrices.
#include "cpu/gemm/strategy/block_sizes.hpp"
#include "cpu/gemm/strategy/strip.hpp"

namespace primlet::cpu::gemm {
namespace {

constexpr double block_bytes = 12 << 10;

/// A block finds its bias once, and that is always the first of the post-ops.
bool has_one_bias(const core::matmul_problem& problem) {
    return problem.steps.empty() ||
           std::ranges::all_of(problem.steps[0].operand.batch_strides, [](std::int64_t stride) { return stride == 0; });
}

bool fits(const job& work) {
    return work.problem.batch_count > 1 && work.how.types.all_f32 && has_one_bias(work.problem) && work.k > 0 &&
           work.n <= work.micro.nr && work.working_set(work.m, work.n) <= block_bytes / 2 && work.m <= max_mc;
}

blocking plan_tiny_batch(const job& work) {
    const thread_grid grid = choose_grid(work, {.mc = work.m, .chunk_length = work.k, .matrix_ns = 25});
    return {.parts = {.grid = grid,
                      .rows = {work.m, 1, core::ceil_div(work.problem.batch_count, grid.rows)},
                      .columns = {work.n, 1},
                      .matrices = static_cast<std::int64_t>(block_bytes / work.working_set(work.m, work.n))},
            .chunk_length = work.k,
            .kc = work.k,
            .copies_src = must_copy_src(work),
            .packs_weights = should_pack_weights(work)};
}

void multiply(block& own) {
    block_place& place = own.place;
    const std::int64_t width = place.work.layout.width_at(0);
    own.weights.stage(own.depth(), place.columns);
    strip tiles{own, 0, width};
    const std::int64_t count = tiles.tiles();
    for (const std::int64_t last = place.matrix + place.matrices - 1;;) {
        for_each_tile(place.rows.size(), count, [&](std::int64_t /*tile*/, std::int64_t row, std::int64_t height) {
            tiles.multiply_tile(row, height);
        });
        if (place.matrix++ == last)
            return;
        own.src.prepare(own.depth());
        own.weights.stage(own.depth(), place.columns);
        own.weights.bind(0, width, tiles.args);
        own.output.find_dst();
    }
}

} // namespace

constinit const strategy strategies::tiny_batch{"tiny_batch", fits, plan_tiny_batch, multiply};

} // namespace primlet::cpu::gemm
