// The block multiply on its own, for a primitive that does its own blocking.
#pragma once

#include "cpu/matmul/block.hpp"

namespace primlet::cpu {

/// Multiplies in f32 by one panel: a dense matrix whose width is whole vectors, up to widest().
class panel_multiplier {
public:
    static constexpr std::int64_t deepest = longest_stretch;

    explicit panel_multiplier(const isa& set) : method_({}, set), mover_(set) {}

    [[nodiscard]] std::int64_t widest() const { return method_.strip_width; }
    [[nodiscard]] std::int64_t padded(std::int64_t columns) const {
        return (columns + method_.lanes - 1) & -method_.lanes;
    }

    /// Writes the transpose of the words of dense rows, with each row of `to` padded with zeros to whole vectors.
    void transpose(const tile& from, tile_size size, float* to) const {
        const std::int64_t bytes = from.type.bytes();
        method_.helpers->transpose_words({from.data, from.row_stride * bytes}, size.rows, size.columns * bytes, to,
                                         padded(size.rows));
    }

    /// dst = src * panel, where src has this size, and dst is as wide as the panel.
    void multiply(const tile& src, tile_size size, const float* panel, std::int64_t width, float* dst) const {
        static constexpr block_workspace nothing{};
        blocking sizes{};
        sizes.kc = sizes.stretch = size.columns;
        gemm_operands operands{};
        operands.src = src;
        operands.packed = reinterpret_cast<const std::byte*>(panel);
        operands.dst = tile::of(dst, width);
        multiply_block({method_, mover_, {method_, size.columns, width}, sizes, nothing}, operands,
                       {{0, size.rows}, {0, width}, nullptr});
    }

private:
    gemm_method method_;
    tile_mover mover_;
};

} // namespace primlet::cpu
