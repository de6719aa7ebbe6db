#include "gpu/reduction/plan.hpp"

#include "core/arithmetic.hpp"
#include "gpu/addressing.hpp"
#include "gpu/reduction/launch.hpp"
#include "gpu/reduction/tuning.hpp"

namespace primlet::gpu {
namespace {

/// Into how many parts to cut each item.
std::int64_t parts_to_fill(std::int64_t wave, std::int64_t items) {
    return core::ceil_div(reduction_tuning::nearly_full(wave), items);
}

} // namespace

reduction_plan::reduction_plan(const reduction_shape& problem, const machine& device)
    : down_columns(problem.width != 0), pack(vector_bytes / problem.element_bytes) {
    down_columns ? plan_columns(problem, device) : plan_rows(problem, device);
    if (problem.partial_bytes == 0 || leaf_length > problem.length)
        leaf_length = std::max<std::int64_t>(problem.length, 1);
    leaves = std::max<std::int64_t>(core::ceil_div(problem.length, leaf_length), 1);
}

void reduction_plan::plan_rows(const reduction_shape& problem, const machine& device) {
    // Each thread takes a batch, unless the row is short.
    const std::int64_t packs = core::ceil_div(problem.length, pack);
    const int members =
        power_of_two_for(std::max(core::ceil_div(packs, reduction_batch),
                                  std::min<std::int64_t>(packs / 2, reduction_tuning::least_row_members)),
                         reduction_threads);
    shape = {members, 1, reduction_threads};
    if (packs > 0 && packs <= reduction_tuning::most_staged_packs)
        staged_rows = static_cast<int>(std::int64_t{reduction_threads} * reduction_batch / problem.length * pack);

    const std::int64_t turn = std::int64_t{members} * reduction_batch * pack;
    const std::int64_t turns = core::ceil_div(problem.length, turn);
    const std::int64_t each =
        core::ceil_div(turns, reduction_tuning::row_waves * device.resident_blocks(reduction_threads));
    leaf_length = turn * (turns <= reduction_tuning::least_chain
                              ? reduction_tuning::least_chain
                              : std::min<std::int64_t>(each, reduction_tuning::longest_row_chain));
}

void reduction_plan::plan_columns(const reduction_shape& problem, const machine& device) {
    const std::int64_t packs = core::ceil_div(problem.width, pack);
    const std::int64_t least_leaf = scratch_share * problem.partial_bytes / problem.element_bytes;
    const std::int64_t most_leaves = least_leaf == 0 ? 1 : std::max<std::int64_t>(problem.length / least_leaf, 1);

    // The kernels' registers leave room for half of a unit's threads. More leaves than that slow the second pass.
    const std::int64_t one_wave = device.resident_blocks(reduction_threads) / 2;

    int across = power_of_two_for(packs, 32);
    while (across > reduction_tuning::narrowest_tile &&
           core::ceil_div(packs * problem.sets, across) * most_leaves <
               reduction_tuning::least_blocks_per_unit * device.units &&
           problem.length > reduction_threads / across * reduction_batch)
        across /= 2;
    // Threads that share a column must then combine their sums, so they do only if the device or the chain needs it.
    const std::int64_t batches = core::ceil_div(problem.length, reduction_batch);
    const std::int64_t to_fill = parts_to_fill(one_wave * reduction_threads, packs * problem.sets);
    const int members = power_of_two_for(
        std::max(std::min(batches, to_fill), core::ceil_div(batches, reduction_tuning::longest_column_chain)),
        reduction_threads / across);
    shape = {members, across, reduction_threads};

    const std::int64_t turn = std::int64_t{members} * reduction_batch;
    const std::int64_t wanted = parts_to_fill(one_wave, core::ceil_div(packs * problem.sets, across));
    const std::int64_t even = core::ceil_div(problem.length, std::min(wanted, most_leaves));
    leaf_length = std::clamp(core::round_up(even, turn), reduction_tuning::least_chain * turn,
                             reduction_tuning::longest_column_chain * turn);
    // Only the large partial results of the arg forms get here, and those have no sum to keep short.
    if (core::ceil_div(problem.length, leaf_length) > most_leaves)
        leaf_length = core::round_up(core::ceil_div(problem.length, most_leaves), turn);
}

std::int64_t reduction_plan::blocks(std::int64_t rows, std::int64_t columns) const {
    return down_columns ? core::ceil_div(rows * core::ceil_div(columns, pack), shape.groups()) * leaves
                        : core::ceil_div(rows * columns * leaves, shape.groups());
}

} // namespace primlet::gpu
