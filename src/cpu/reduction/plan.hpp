// How a reduction is cut up. Outputs come in tiles. The inputs of a tile are cut into leaves, each of which a kernel
// reduces, and the leaves are then combined in pairs. The leaves follow from the reduced axes alone, so that neither
// the thread count nor the number of outputs changes a bit.
#pragma once

#include "core/ops/reduction.hpp"
#include "cpu/reduction/kernels.hpp"
#include "cpu/runtime/executor.hpp"
#include "cpu/runtime/memory_policy.hpp"

namespace primlet::cpu::reduction {

/// The most terms that are added one after another, which keeps a sum within its error bound.
constexpr std::int64_t longest_chain = 32;

enum class leaf_kind : std::uint8_t {
    rows,     ///< Each output has a dense piece of the inner reduced axis.
    columns,  ///< A piece of that axis is a stack of rows, with a column for each output.
    gathered, ///< That axis is short, so several pieces of it are first copied to dense rows.
    batch,    ///< This is like columns, for a batch of small matrices that are one leaf each.
};

struct reduction_plan {
    /// No size is 0. `longest_row` is the kernel's.
    reduction_plan(const core::reduction_problem& problem, std::int64_t longest_row, const machine& host, int threads);

    static constexpr std::int64_t widest_tile = 8192;
    static constexpr std::int64_t most_subtrees_per_thread =
        16; ///< This counts the subtrees of all tiles together, if a tile has more than one.
    static constexpr std::int64_t staging_elements = 4 * widest_tile;

    [[nodiscard]] std::int64_t tiles() const { return other_outputs.elements() * tiles_down * tiles_along; }
    [[nodiscard]] std::int64_t subtrees() const { return core::ceil_div(leaves, leaves_per_subtree); }
    [[nodiscard]] std::int64_t partial_count() const { return accumulators * tile_batch * tile_width; }
    [[nodiscard]] std::string describe() const;

    core::shared_axes<2> other_outputs;
    core::shared_axis<2> outputs;      ///< The kept axis along which tiles lie.
    core::shared_axis<2> batch{1, {}}; ///< A second kept axis, for leaves of that kind.
    core::shared_axes<1> outer_reduced;
    core::shared_axis<1> inner_reduced;

    leaf_kind kind = leaf_kind::rows;

    /// Narrow rows are read this many at a time, as one wide row. Each of them has its own partial results.
    std::int64_t accumulators = 1;
    std::int64_t tile_width;
    std::int64_t tiles_along;
    std::int64_t tile_batch = 1;
    std::int64_t tiles_down = 1;
    std::int64_t leaf_length;
    std::int64_t leaves_per_row;
    std::int64_t leaves;

    /// With too few tiles for the threads, each thread takes a power of two of leaves, which is a whole subtree.
    std::int64_t leaves_per_subtree;
    double work_ns;
    bool reads_in_order;         ///< See row_args.
    std::int64_t prefetch_bytes; ///< How far ahead to prefetch in each stream, or 0.
};

} // namespace primlet::cpu::reduction
