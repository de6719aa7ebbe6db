#include "cpu/reduction/plan.hpp"

#include <bit>

namespace primlet::cpu::reduction {
namespace {

constexpr std::int64_t least_leaf = 256; ///< So many elements make a kernel call worth its cost.
constexpr std::int64_t rows_per_leaf = longest_chain * reduction_streams;

std::int64_t power_of_two_within(std::int64_t value) {
    return static_cast<std::int64_t>(std::bit_floor(static_cast<std::uint64_t>(std::max<std::int64_t>(value, 1))));
}

bool suits_batch(const core::reduction_problem& problem) {
    const core::shared_axes<2>& kept = problem.kept;
    const bool is_widened = problem.dst_type == PRIMLET_F64 && problem.src_type != PRIMLET_F64;
    if (kept.size() < 2 || problem.reduced.size() != 1 || is_widened)
        return false;
    const core::shared_axis<2>& row = kept[kept.size() - 1];
    const std::int64_t rows = problem.reduced[0].size;
    // Narrow rows with gaps take partial loads, so beyond one chain they do better as wide rows.
    const std::int64_t most_rows = longest_chain * (problem.reduced[0].strides[0] == row.size || row.size >= 8 ? 3 : 1);
    const bool is_small = rows <= most_rows && row.size <= 384 && (rows <= longest_chain || rows * row.size <= 4096);
    return row.strides[0] == 1 && row.size >= 3 && rows * row.size >= 12 && is_small;
}

} // namespace

reduction_plan::reduction_plan(const core::reduction_problem& problem, std::int64_t longest_row, const machine& host,
                               int threads)
    : other_outputs(problem.kept), outer_reduced(problem.reduced), inner_reduced(outer_reduced.take_innermost()) {
    const std::int64_t length = problem.reduced.elements();
    const std::int64_t stride = inner_reduced.strides[0];
    const bool is_batched = suits_batch(problem);
    outputs = other_outputs.take_long_enough(is_batched ? 0 : least_leaf / length);
    work_ns = static_cast<double>(length * problem.kept.elements()) * (0.02 * problem.src_type.bytes() + 0.02) +
              static_cast<double>(problem.kept.elements());
    const int useful = useful_threads(work_ns, threads);

    const bool outputs_adjoin = std::abs(outputs.strides[0]) == 1;
    if (is_batched) {
        kind = leaf_kind::batch;
        leaf_length = length;
        tile_width = outputs.size;
        batch = other_outputs.take_long_enough(8);
        tile_batch =
            std::min(batch.size, even_piece(problem.kept.elements(), useful, 512, widest_tile / 4) / tile_width);
        tiles_down = core::ceil_div(batch.size, tile_batch);
    } else if (outer_reduced.size() > 0 &&
               (inner_reduced.size * outputs.size < least_leaf || (stride != 1 && !outputs_adjoin))) {
        kind = leaf_kind::gathered;
        leaf_length = std::min(longest_row, widest_tile);
        tile_width = staging_elements / std::min(length, leaf_length);
    } else if (stride == 1) {
        leaf_length = std::min(longest_row, staging_elements);
        // A tile is read from end to end, so a row of several leaves is a tile of its own.
        tile_width = inner_reduced.size > leaf_length
                         ? 1
                         : core::round_up(core::ceil_div(staging_elements, inner_reduced.size), 16);
        tile_width = std::min(tile_width, staging_elements / std::min(inner_reduced.size, leaf_length));
    } else {
        kind = leaf_kind::columns;
        // A leaf of such rows gives each stream 16 KiB or more, and the hardware needs that much to get up to speed.
        const std::int64_t wide_row = 1024 / problem.src_type.bytes();
        accumulators = power_of_two_within(
            std::min(wide_row / std::max<std::int64_t>(std::abs(stride), 1), inner_reduced.size / 16));
        leaf_length = rows_per_leaf * accumulators;
        tile_width = widest_tile / accumulators;
    }
    tile_width = std::min({tile_width, widest_tile, outputs.size});
    leaves_per_row = core::ceil_div(kind == leaf_kind::gathered ? length : inner_reduced.size, leaf_length);
    leaves = leaves_per_row * (kind == leaf_kind::gathered ? 1 : outer_reduced.elements());

    // Each subtree leaves a result for one thread to collect, so a small problem takes fewer.
    const std::int64_t wanted_pieces =
        useful == 1 ? 1 : most_subtrees_per_thread / (work_ns < 2e5 * useful ? 2 : 1) * useful;
    const auto pieces = [&] { return other_outputs.elements() * core::ceil_div(outputs.size, tile_width) * leaves; };
    while (kind == leaf_kind::columns && accumulators == 1 && tile_width >= 2 * least_leaf &&
           2 * pieces() < wanted_pieces)
        tile_width = core::round_up(tile_width / 2, 16);
    tiles_along = core::ceil_div(outputs.size, tile_width);
    const std::int64_t most_subtrees = wanted_pieces / tiles();
    leaves_per_subtree =
        most_subtrees < 2 ? leaves : power_of_two_within(2 * core::ceil_div(leaves, most_subtrees) - 1);

    // The kernels already read four streams. Where the hardware follows those across pages, prefetching each of them
    // costs up to a third.
    const memory_policy policy{host, useful, {.bytes = length * problem.kept.elements() * problem.src_type.bytes()}};
    prefetch_bytes = policy.prefetch == prefetching::four_streams ? 1536 : 0;

    const std::int64_t row_bytes = inner_reduced.size * problem.src_type.bytes();
    reads_in_order = host.tuned.reduces_in_one_stream && policy.level == cache_level::memory &&
                     kind == leaf_kind::rows && outputs.strides[0] == inner_reduced.size && row_bytes <= 512;
    if (reads_in_order) // The prefetch must reach past the rows that the streams are reading.
        prefetch_bytes = std::max<std::int64_t>(4096, row_bytes * 16 * reduction_streams);
}

std::string reduction_plan::describe() const {
    static constexpr std::array names{"rows", "columns", "gathered", "batch"};
    return core::text("leaf=", names[static_cast<int>(kind)], " tiles=", tiles(), " tile_width=", tile_width,
                      " batch=", tile_batch, " accumulators=", accumulators, " leaves=", leaves,
                      " subtrees=", subtrees(), " prefetch_bytes=", prefetch_bytes);
}

} // namespace primlet::cpu::reduction
