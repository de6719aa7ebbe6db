// The packed layout of one K x N matrix. It depends on the tier, K and N alone.
//
// Columns form panels, stored one after another as [K][width]. The last panel is only as wide as it must be, padded
// with zeros to whole vectors. An N too narrow for that is stored as [N][K] instead, and multiplied by dot products.
#pragma once

#include "core/arithmetic.hpp"
#include "cpu/matmul/kernels.hpp"

#include <algorithm>

namespace primlet::cpu {

struct weights_layout {
    weights_layout(const gemm_kernels& kernels, std::int64_t depth, std::int64_t columns)
        : k(depth), n(columns), lanes(kernels.lanes), panel_width(lanes * kernels.panel_vectors),
          // Summing the lanes costs as much as several steps along K.
          as_dots(n <= kernels.max_dot_columns && k >= 16 * n) {}

    [[nodiscard]] std::int64_t panels() const { return core::ceil_div(n, panel_width); }

    /// The padded width of the panel that starts at `column`.
    [[nodiscard]] std::int64_t width_at(std::int64_t column) const { return std::min(panel_width, padded(n - column)); }

    [[nodiscard]] std::int64_t padded(std::int64_t count) const { return (count + lanes - 1) & -lanes; }
    [[nodiscard]] std::int64_t floats() const { return as_dots ? n * padded(k) : k * padded(n); }

    std::int64_t k;
    std::int64_t n;
    std::int64_t lanes;
    std::int64_t panel_width;
    bool as_dots;
};

template <class T>
strided_matrix<T> transposed(strided_matrix<T> matrix) {
    return {matrix.data, matrix.column_stride, matrix.row_stride};
}

/// Packs one panel of `from` into the matrix that starts at `packed`.
inline void pack_panel(const gemm_kernels& kernels, const weights_layout& layout, strided_matrix<const float> from,
                       std::int64_t panel, float* packed) {
    const std::int64_t column = panel * layout.panel_width;
    if (layout.as_dots)
        kernels.copy(transposed(from), layout.n, layout.k, packed, layout.padded(layout.k));
    else
        kernels.copy(from.from(0, column), layout.k, std::min(layout.panel_width, layout.n - column),
                     packed + column * layout.k, layout.width_at(column));
}

} // namespace primlet::cpu
