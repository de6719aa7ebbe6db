// How a softmax is cut into tiles. The order of each sum follows from the axis and the types alone.
#pragma once

#include "core/ops/softmax.hpp"
#include "cpu/runtime/executor.hpp"
#include "cpu/runtime/memory_policy.hpp"
#include "cpu/softmax/kernels.hpp"

namespace primlet::cpu::softmax {

inline memory_policy policy_for(const core::softmax_problem& problem, const machine& host, int threads) {
    const auto& [input, gradient, output] = problem.tensors;
    memory_policy policy{host,
                         threads,
                         {.bytes = input->bytes() + output->bytes() + (problem.backward ? gradient->bytes() : 0),
                          .in_place = output->data == input->data || output->data == gradient->data,
                          .is_compute_heavy = !problem.backward}};
    policy.non_temporal &= problem.along.size <= longest_row; // A longer row reads its output again.
    return policy;
}

struct softmax_plan {
    softmax_plan(const core::softmax_problem& problem, int vector_lanes, const machine& host, int threads)
        : policy(policy_for(problem, host, threads)), other_rows(problem.rows), length(problem.along.size),
          lanes(vector_lanes) {
        const std::int64_t stride = std::abs(problem.along.strides[core::softmax_problem::input]);
        const bool strided = problem.along.strides[core::softmax_problem::input] != 1;
        // No more rows than the stride lie side by side, and a few of them would leave most lanes idle.
        const bool is_better_transposed =
            length > longest_column ? stride < fewest_long_columns(problem) : 2 * stride < lanes && length >= 2 * lanes;
        down_columns = length < lanes || (strided && !is_better_transposed);
        const std::int64_t longest_piece =
            !down_columns ? longest_row
            : length <= longest_column
                ? length
                : std::clamp(largest_tile(length) / core::round_up(stride, 16), shortest_piece, longest_column);
        pieces = core::ceil_div(length, longest_piece);
        if (strided && down_columns && can_batch(problem)) {
            rows = other_rows.take_innermost();
            batch = other_rows.take_innermost();
            tile_batch = std::min(batched_elements / (length * core::round_up(rows.size, 16)), batch.size);
        } else {
            rows = other_rows.take_long_enough(256 / length);
        }
        const std::int64_t piece = core::ceil_div(length, pieces);
        // A strided axis needs at least a cache line of rows. Otherwise a tile stays in L1 beside the next and the
        // previous one. Backward rows overlap within a tile, so that tile is longer unless its results must wait in a
        // buffer.
        const bool is_long = problem.backward && !policy.non_temporal && !strided && !down_columns && pieces == 1;
        tile_rows = std::max<std::int64_t>((is_long ? 8192 : 2048) / piece, 1);
        interleaves = batch.size == 1 && other_rows.size() > 0 && rows.size > 1 &&
                      std::abs(other_rows[other_rows.size() - 1].strides[0]) < std::abs(rows.strides[0]);
        if (strided && down_columns && (pieces > 1 || rows.strides[core::softmax_problem::input] == 1)) {
            // Memory order goes across the rows, so a tile has as many as L2 holds, in even shares. Tasks that shared
            // only a few would take each other's cache lines.
            const std::int64_t most = std::min(largest_tile(length) / piece / 16 * 16, most_rows);
            std::int64_t shares = core::ceil_div(rows.size, most);
            if (pieces == 1 && batch.size == 1 && shares * other_rows.elements() < 4 * threads && rows.size >= 128)
                shares = core::round_up(shares, core::ceil_div(threads, other_rows.elements()));
            tile_rows = core::round_up(core::ceil_div(rows.size, shares), 16);
        } else if (strided || down_columns) {
            tile_rows = core::round_up(std::min((strided && !interleaves ? 4 : 1) * tile_rows, most_rows), 16);
        } else if (tile_rows > lanes) {
            tile_rows -= tile_rows % lanes;
        }
        tile_rows = std::min(tile_rows, rows.size);
        tiles_along = core::ceil_div(rows.size, tile_rows);
        tiles_in_batch = core::ceil_div(batch.size, tile_batch);
        const std::int64_t buffer_rows = down_columns ? core::round_up(tile_rows, 16) * tile_batch : tile_rows;
        const core::tensor& output = *problem.tensors[core::softmax_problem::output];
        holds_row = pieces > 1 && !down_columns && tile_rows == 1 && length <= 2 * largest_tile(length) &&
                    output.type.bytes() == 2 && !problem.backward && problem.algorithm != PRIMLET_SOFTMAX_LOG;
        buffer_elements =
            core::round_up(holds_row ? core::ceil_div(length, 2) : buffer_rows * piece, 16) + buffer_margin;
    }

    /// How many long columns must lie side by side for going down them to beat a transpose. In 16 bits, each short line
    /// is converted by itself, and the exponentials may be computed twice.
    static std::int64_t fewest_long_columns(const core::softmax_problem& problem) {
        if (problem.tensors[core::softmax_problem::output]->type.bytes() > 2 || problem.backward)
            return 16;
        return problem.algorithm == PRIMLET_SOFTMAX_LOG ? 32 : 64;
    }

    /// Whether the input is small dense matrices, one below another, in which the axis runs down the columns.
    [[nodiscard]] bool can_batch(const core::softmax_problem& problem) const {
        if (other_rows.size() < 2)
            return false;
        const core::shared_axis<3>& inner = other_rows[other_rows.size() - 1];
        bool follows = inner.strides[core::softmax_problem::input] == 1;
        for (std::size_t tensor = 0; tensor < problem.tensors.size(); ++tensor)
            follows &= other_rows[other_rows.size() - 2].strides[tensor] == length * problem.along.strides[tensor];
        return follows && inner.size >= 8 && 2 * length * core::round_up(inner.size, 16) <= batched_elements;
    }

    static constexpr std::int64_t shortest_piece = 256; ///< Such pieces of a column leave room for wide tiles.
    static constexpr std::int64_t batched_elements = 2048;
    static constexpr std::int64_t buffer_margin = 16; ///< This keeps the buffers from aliasing.
    static constexpr std::int64_t most_rows = longest_column;

    /// The most elements in a tile, for rows of up to this length.
    static std::int64_t largest_tile(std::int64_t length) {
        return std::min(most_rows * std::clamp<std::int64_t>(length, 16, longest_column), 16 * longest_row);
    }

    [[nodiscard]] std::int64_t tiles() const { return other_rows.elements() * tiles_in_batch * tiles_along; }

    memory_policy policy;
    core::shared_axes<3> other_rows;
    core::shared_axis<3> rows;  ///< The axis along which tiles lie.
    core::shared_axis<3> batch; ///< A tile may take several small matrices along this axis.
    std::int64_t length;
    std::int64_t lanes;  ///< How many elements a vector holds.
    std::int64_t pieces; ///< How many pieces each row has.

    /// Each row takes one lane, through a transposed copy if need be. That suits a strided axis, and rows too narrow
    /// to fill a vector.
    bool down_columns;

    /// Other rows lie between those of a tile. Tiles that share cache lines then follow each other, in one task.
    bool interleaves;
    std::int64_t tile_rows;
    std::int64_t tiles_along;
    std::int64_t tile_batch = 1;
    std::int64_t tiles_in_batch;
    std::int64_t buffer_elements;

    /// The two buffers for results have room for the exponentials of a long row, which a 16-bit output cannot hold.
    bool holds_row;
};

} // namespace primlet::cpu::softmax
