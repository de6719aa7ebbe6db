// How a reduction is cut up. Outputs come in tiles. The inputs of a tile are cut into leaves, each of which a kernel
// reduces, and the leaves are then combined in pairs. The leaves follow from the reduced axes alone, so that neither
// the thread count nor the number of outputs changes a bit.
#pragma once

#include "core/ops/reduction.hpp"
#include "cpu/reduction/kernels.hpp"
#include "cpu/runtime/executor.hpp"
#include "cpu/runtime/topology.hpp"

namespace primlet::cpu {

/// The most terms that are added one after another, which keeps a sum within its error bound.
constexpr std::int64_t longest_chain = 32;

enum class leaf_kind : std::uint8_t {
    rows,     ///< Each output has a dense piece of a run.
    columns,  ///< A piece of a run is a stack of rows, with a column for each output.
    gathered, ///< Pieces of several short runs are first copied to dense rows.
    layers,   ///< Like columns, for a stack of small matrices that are one leaf each.
};

struct reduction_plan {
    /// No size is 0. `longest_row` is the kernel's.
    reduction_plan(const core::reduction_problem& problem, std::int64_t longest_row, const topology& machine,
                   int threads);

    static constexpr std::int64_t widest_tile = 8192;
    static constexpr std::int64_t most_groups_per_thread =
        16; ///< Of all tiles together, if there is more than one a tile.
    static constexpr std::int64_t staging_elements = 4 * widest_tile;

    [[nodiscard]] std::int64_t tiles() const { return other_outputs.elements() * tiles_down * tiles_along; }
    [[nodiscard]] std::int64_t groups() const { return core::ceil_div(leaves, leaves_per_group); }
    [[nodiscard]] std::int64_t partial_count() const { return slots * tile_layers * tile_width; }
    [[nodiscard]] std::string describe() const;

    core::shared_axes<2> other_outputs;
    core::shared_axis<2> outputs;       ///< The kept axis along which tiles lie.
    core::shared_axis<2> layers{1, {}}; ///< A second one, for leaves of that kind.
    core::shared_axes<1> runs;
    core::shared_axis<1> run; ///< The innermost reduced axis.

    leaf_kind kind = leaf_kind::rows;

    /// Narrow rows are taken this many at a time, as one wide row. Each of these slots has its own partial results.
    std::int64_t slots = 1;
    std::int64_t tile_width;
    std::int64_t tiles_along;
    std::int64_t tile_layers = 1;
    std::int64_t tiles_down = 1;
    std::int64_t leaf_length;
    std::int64_t leaves_per_run;
    std::int64_t leaves;

    /// With too few tiles for the threads, each takes a group of leaves. That is a power of two, and so a whole branch.
    std::int64_t leaves_per_group;
    double work_ns;
    bool reads_in_order;         ///< See row_args.
    std::int64_t prefetch_bytes; ///< How far ahead in each stream, or 0.
};

} // namespace primlet::cpu
