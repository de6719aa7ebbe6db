// The packed layout of one K x N matrix. It depends on the tier, the weights' type, K and N alone.
//
// Columns form panels, stored one after another as [rows][width] cells. A cell holds `interleave` elements that follow
// each other along K. The last panel is only as wide as it must be, padded to whole vectors. Unsigned integers are
// stored as signed ones, and those of 8 bits are followed by the sum of each column. An N too narrow for a panel of
// f32 is stored as [N][K] instead, and multiplied by dot products.
#pragma once

#include "core/arithmetic.hpp"
#include "cpu/convert/tile_mover.hpp"
#include "cpu/matmul/method.hpp"

namespace primlet::cpu {

struct weights_layout {
    weights_layout(const gemm_method& method, std::int64_t depth, std::int64_t columns);

    [[nodiscard]] std::int64_t panels() const { return core::ceil_div(n, panel_width); }

    /// The padded width of the panel that starts at `column`.
    [[nodiscard]] std::int64_t width_at(std::int64_t column) const { return std::min(panel_width, padded(n - column)); }

    [[nodiscard]] std::int64_t padded(std::int64_t count) const { return (count + lanes - 1) & -lanes; }
    [[nodiscard]] std::int64_t rows_for(std::int64_t depth) const {
        return (depth + interleave - 1) >> __builtin_ctzll(interleave);
    }
    [[nodiscard]] std::int64_t column_bytes() const { return rows_for(k) * cell_bytes; }
    [[nodiscard]] std::int64_t sums_offset() const {
        return as_dots ? n * padded(k) * word_bytes : padded(n) * column_bytes();
    }
    [[nodiscard]] std::int64_t bytes() const { return sums_offset() + (has_sums ? padded(n) * word_bytes : 0); }

    /// The part of a packed matrix from this k and column on.
    [[nodiscard]] weights_piece piece(const std::byte* packed, std::int64_t first_k, std::int64_t column) const;

    std::int64_t k;
    std::int64_t n;
    std::int64_t lanes;
    std::int64_t panel_width;
    std::int64_t interleave;
    std::int64_t cell_bytes;
    bool has_sums;
    bool as_dots;
};

inline strided_matrix<const float> as_floats(const tile& matrix) {
    return {reinterpret_cast<const float*>(matrix.data), matrix.row_stride, matrix.column_stride};
}

/// Packs these panels of `from` into the matrix that starts at `packed`, and adds to their columns' `sums` if those are
/// given. If it `prefetches`, dense rows are fetched a few KiB ahead.
void pack_panels(const gemm_method& method, const tile_mover& mover, const weights_layout& layout, const tile& from,
                 core::range panels, std::byte* packed, std::int32_t* sums, bool prefetches = false);

/// The reverse, for one panel.
void unpack_panel(const gemm_method& method, const tile_mover& mover, const weights_layout& layout,
                  const std::byte* packed, std::int64_t panel, const tile& to);

} // namespace primlet::cpu
