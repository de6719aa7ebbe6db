// Attention's products in f32, as a client of GEMM's micro-kernels. The right operand of each is a dense matrix of one
// strip, with a lane for each query.
#pragma once

#include "cpu/gemm/f32_tiles.hpp"
#include "cpu/gemm/gemm.hpp"
#include "cpu/gemm/strategy/strip.hpp"

namespace primlet::cpu::attention {

class panel_multiplier {
public:
    explicit panel_multiplier(const machine& host) : gemm_({}, host), kernel_(*gemm_.how().candidates().back()) {}

    [[nodiscard]] std::int64_t widest() const { return kernel_.nr; }
    [[nodiscard]] std::int64_t padded(std::int64_t columns) const { return gemm_.how().in_whole_vectors(columns); }

    /// Writes the transpose of the words of dense rows, with each row of `to` padded with zeros to whole vectors.
    void transpose(const tile& from, tile_size size, float* to) const {
        const std::int64_t bytes = from.type.bytes();
        if (size.rows > 0 && size.columns > 0)
            gemm_.how().helpers.transpose_words({from.data, from.row_stride * bytes}, size.rows, size.columns * bytes,
                                                to, padded(size.rows));
    }

    /// dst = src * panel, where src has this size and dense rows, and dst is as wide as the panel. Each sum starts from
    /// zero and takes its products in order, as it does for a few queries.
    void multiply(const tile& src, tile_size size, const float* panel, std::int64_t width, float* dst) const {
        if (size.rows == 0)
            return;
        const gemm::tile_set& micro = *kernel_.tiles;
        const std::int64_t vectors = gemm_.how().vectors_in(width);
        gemm::tile_args args = gemm::f32_tile_args(panel, width, size.columns);
        args.a_stride = src.row_stride * gemm::word_bytes;
        gemm::for_each_tile(size.rows, core::ceil_div(size.rows, micro.tallest[vectors]),
                            [&](std::int64_t /*index*/, std::int64_t row, std::int64_t height) {
                                args.a = src.data + row * args.a_stride;
                                args.c = dst + row * width;
                                micro.tiles[vectors][height](args);
                            });
    }

private:
    gemm::multiplier gemm_;
    const gemm::kernel& kernel_;
};

} // namespace primlet::cpu::attention
