// The thread grid and the block sizes of a call: a pure function of the problem and the machine.
#pragma once

#include "core/ops/matmul.hpp"
#include "cpu/matmul/workspace.hpp"
#include "cpu/runtime/topology.hpp"

namespace primlet::cpu {

/// What a plan needs to know of a problem. No size but K is 0.
struct gemm_shape {
    const gemm_method& method;
    std::int64_t batch = 1;
    std::int64_t m;
    weights_layout weights;
    bool src_dense_along_k = true;
    bool src_in_whole_lines = true; ///< Each row starts a cache line.
    std::int64_t src_row_stride = 0;
    bool packed = true;
    std::int64_t weights_row_stride = 0; ///< Of plain weights.
    std::int64_t weights_column_stride = 0;
    std::int64_t dst_bytes = word_bytes; ///< Of an element.
    bool has_series = false;             ///< Only src, the weights and dst change along the last batch axis.

    [[nodiscard]] double src_bytes(std::int64_t rows) const {
        return static_cast<double>(rows) * static_cast<double>(weights.k) * method.types.src.bytes();
    }
    [[nodiscard]] double weights_bytes(std::int64_t columns) const {
        return static_cast<double>(columns) * static_cast<double>(weights.column_bytes());
    }
    [[nodiscard]] double matrix_bytes() const {
        return src_bytes(m) + weights_bytes(weights.n) +
               static_cast<double>(m) * static_cast<double>(weights.n) * word_bytes;
    }
};

struct gemm_block {
    std::int64_t matrix;
    core::range rows;
    core::range columns;
    std::int64_t matrices = 1; ///< From that one on.

    [[nodiscard]] bool empty() const { return rows.size() == 0 || columns.size() == 0; }
};

/// The row blocks of all matrices are dealt to `grid_rows` slices, and the strips to `grid_columns` slices. Each pair
/// of slices is a cell, and the task that starts on a cell visits its blocks in `steps` steps. If threads share K,
/// each stretch has such a grid.
struct gemm_plan {
    gemm_shape shape;
    bool rotate;
    int tasks = 1;
    int grid_rows = 1;
    int grid_columns = 1;
    std::int64_t tile_rows = 1;
    std::int64_t strip_width = 1;
    blocking sizes{};
    block_workspace places{};
    std::int64_t row_blocks = 1;    ///< In each matrix.
    std::int64_t column_blocks = 1; ///< In each slice of N.
    std::int64_t steps = 1;
    std::int64_t stretches = 1;
    std::int64_t series = 1; ///< A block spans up to this many whole matrices, if they are tiny.

    /// Blocks start at multiples of this, since AMX takes as long for one row as for a whole register of them.
    [[nodiscard]] std::int64_t row_step() const { return sizes.on_matrix_unit ? register_rows : 1; }
    [[nodiscard]] std::int64_t strips() const { return core::ceil_div(shape.weights.n, strip_width); }
    [[nodiscard]] std::int64_t depth_slices() const { return sizes.shares_depth ? stretches : 1; }
    [[nodiscard]] std::int64_t blocks() const { return steps * grid_rows * grid_columns; }
    [[nodiscard]] std::int64_t units() const { return depth_slices() * blocks(); }

    /// Block b is step b % steps of cell b / steps, and unit u is block u % blocks() of stretch u / blocks(). Where
    /// slices are uneven, a few blocks are empty.
    [[nodiscard]] gemm_block block(std::int64_t unit) const;

    /// The sums of one stretch, as [batch][M][padded N].
    [[nodiscard]] std::int64_t stretch_floats() const {
        return shape.batch * shape.m * shape.weights.padded(shape.weights.n);
    }
    [[nodiscard]] std::size_t shared_scratch() const {
        return sizes.shares_depth ? stretches * stretch_floats() * word_bytes : 0;
    }
    [[nodiscard]] std::size_t scratch_per_task() const;
    [[nodiscard]] std::string describe() const;
};

gemm_plan plan_gemm(const gemm_shape& shape, const core::matmul_schedule& schedule, const topology& machine,
                    int threads);

/// No plan for at most this many rows (over all matrices), columns and depth needs more scratch for a task.
std::size_t gemm_scratch_bound(const gemm_method& method, std::int64_t rows, std::int64_t columns, std::int64_t depth);

} // namespace primlet::cpu
