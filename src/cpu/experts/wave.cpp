#include "cpu/experts/wave.hpp"

#include "cpu/gemm/strategy/block_sizes.hpp"

#include <cmath>

namespace primlet::cpu::experts {
namespace {

static_assert(wave_slices::column_step % gemm::widest_strip == 0);

/// An expert's weights are seldom in cache.
constexpr double weights_byte_ns = 0.05;
constexpr double multiply_add_ns = 0.004;

/// A slice starts its streams of weights anew, so it should last this long.
constexpr double least_slice_ns = 12'000;
constexpr double most_slices_per_task = 12;

double block_ns(const row_block& block, const wave_weights& weights) {
    return static_cast<double>(weights.depth + 16) * static_cast<double>(weights.columns) *
           (weights_byte_ns * weights.type.bits() / 8 + multiply_add_ns * static_cast<double>(block.rows.size()));
}

} // namespace

wave_slices::wave_slices(const wave& blocks, const wave_weights& weights, int threads)
    : wave_(blocks), columns_(weights.columns), first_units_{0} {
    double total_ns = 0;
    for (const row_block& block : blocks.blocks)
        total_ns += block_ns(block, weights);
    tasks_ = useful_threads(total_ns, threads);
    const double task_ns = total_ns / tasks_;
    const double slice_ns = task_ns / std::clamp(std::floor(task_ns / least_slice_ns), 1.0, most_slices_per_task);
    const std::int64_t steps = core::ceil_div(columns_, column_step);
    for (const row_block& block : blocks.blocks) {
        const std::int64_t wanted = tasks_ == 1 ? 1 : std::llround(block_ns(block, weights) / slice_ns);
        first_units_.push_back(first_units_.back() + std::min(std::max<std::int64_t>(wanted, 1), steps));
    }
}

slice wave_slices::slice_of(const work_item& item) const {
    const std::int64_t* const end = std::ranges::upper_bound(first_units_, item.unit);
    const std::int64_t first = end[-1];
    const core::range steps = core::even_part(core::ceil_div(columns_, column_step), *end - first, item.unit - first);
    return {.task = item.task,
            .block = wave_.blocks[static_cast<int>(end - first_units_.begin()) - 1],
            .columns = {steps.begin * column_step, std::min(steps.end * column_step, columns_)},
            .continues = item.previous_unit >= first && item.previous_unit < *end};
}

} // namespace primlet::cpu::experts
