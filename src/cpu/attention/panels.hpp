// Attention's products in f32, as a client of GEMM. The right operand of each is a dense matrix of one strip, with a
// lane for each query.
#pragma once

#include "cpu/gemm/gemm.hpp"

namespace primlet::cpu::attention {

class panel_multiplier {
public:
    explicit panel_multiplier(const machine& host) : gemm_({}, host), widest_(gemm_.how().candidates().back()->nr) {}

    [[nodiscard]] std::int64_t widest() const { return widest_; }
    [[nodiscard]] std::int64_t padded(std::int64_t columns) const { return gemm_.how().in_whole_vectors(columns); }

    /// Writes the transpose of the words of dense rows, with each row of `to` padded with zeros to whole vectors.
    void transpose(const tile& from, tile_size size, float* to) const {
        const std::int64_t bytes = from.type.bytes();
        gemm_.how().helpers.transpose_words({from.data, from.row_stride * bytes}, size.rows, size.columns * bytes, to,
                                            padded(size.rows));
    }

    /// The scratch for a src of up to this size, in floats.
    [[nodiscard]] std::int64_t scratch_floats(tile_size size) const {
        const std::size_t bytes = gemm::scratch_bound(gemm_.how(), {size.rows, widest_, size.columns, true});
        return static_cast<std::int64_t>(bytes / sizeof(float));
    }

    /// dst = src * panel on this thread, where src has this size, and dst is as wide as the panel.
    void multiply(const tile& src, tile_size size, const float* panel, std::int64_t width, float* dst,
                  float* scratch) const {
        const auto stack_of = [](const tile& matrix) {
            return core::matrix_stack{matrix.data, matrix.row_stride, matrix.column_stride, {}, matrix.type};
        };
        const core::matmul_problem problem{.m = size.rows,
                                           .n = width,
                                           .k = size.columns,
                                           .batch = {},
                                           .batch_count = 1,
                                           .src = stack_of(src),
                                           .weights = stack_of(tile::of(const_cast<float*>(panel), width)),
                                           .dst = stack_of(tile::of(dst, width)),
                                           .src_values = {},
                                           .weights_values = {},
                                           .packed = nullptr,
                                           .steps = {}};
        const gemm::strided_rows rows{problem.src, problem.batch, problem.k};
        gemm::run(gemm_.make_plan(problem, rows, {}, 1), reinterpret_cast<std::byte*>(scratch));
    }

private:
    gemm::multiplier gemm_;
    std::int64_t widest_;
};

} // namespace primlet::cpu::attention
