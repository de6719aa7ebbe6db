// Attention's products in f32, as a client of GEMM. The right operand of each is a dense matrix of one strip, with a
// lane for each query.
#pragma once

#include "cpu/gemm/gemm.hpp"

#include <cassert>
#include <span>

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

    [[nodiscard]] const gemm::multiplier& multiplier() const { return gemm_; }

private:
    gemm::multiplier gemm_;
    std::int64_t widest_;
};

/// One of the products of a block of keys. Most blocks have the shape of the one before, so it keeps its last plan.
class panel_product {
public:
    panel_product(const panel_multiplier& panels, std::span<float> scratch)
        : gemm_(panels.multiplier()), scratch_(scratch) {
        // Zeroing the whole problem would take longer than a small product.
        for (core::quantized_stack* values : {&problem_.src_values, &problem_.weights_values})
            values->scales.data = values->zero_points.data = values->offsets.data = nullptr;
    }
    panel_product(const panel_product&) = delete;
    panel_product& operator=(const panel_product&) = delete;
    ~panel_product() = default;

    /// dst = src * panel on this thread, where src has this size and dense rows, and dst is as wide as the panel.
    void multiply(const tile& src, tile_size size, float* panel, std::int64_t width, float* dst) {
        if (!plan_ || problem_.m != size.rows || problem_.k != size.columns || problem_.n != width ||
            problem_.src.row_stride != src.row_stride) {
            problem_.m = size.rows, problem_.k = size.columns, problem_.n = width, problem_.batch_count = 1;
            problem_.src = {src.data, src.row_stride, 1, {}, src.type};
            problem_.weights = problem_.dst = {nullptr, width, 1, {}, src.type};
            plan_.emplace(gemm_.make_plan(problem_, rows_.emplace(problem_.src, problem_.batch, problem_.k), {}, 1));
            assert(plan_->scratch_bytes() <= scratch_.size_bytes());
        }
        problem_.src.data = src.data;
        problem_.weights.data = reinterpret_cast<std::byte*>(panel);
        problem_.dst.data = reinterpret_cast<std::byte*>(dst);
        gemm::run(*plan_, reinterpret_cast<std::byte*>(scratch_.data()));
    }

private:
    const gemm::multiplier& gemm_;
    std::span<float> scratch_;
    core::matmul_problem problem_;
    std::optional<gemm::strided_rows> rows_;
    std::optional<gemm::plan> plan_;
};

} // namespace primlet::cpu::attention
