// How a K x N matrix of weights is packed. That depends on the tier, the weights' type, K and N alone.
//
// Columns form panels, which follow each other. A panel spans all of K, and is stored as [K / kr][width][kr]: kr
// elements that follow each other along K lie together. The last panel is only as wide as it must be, in whole vectors.
// Any sums of the columns follow the panels, and then any values of their groups.
#pragma once

#include "cpu/gemm/value_layout.hpp"

namespace primlet::cpu::gemm {

struct packed_layout;

/// Packs these columns, which start a panel, into the matrix at `packed`.
struct pack_args {
    const method& how;
    const packed_layout& layout;
    tile from;
    core::range columns;
    std::byte* packed;
    std::int32_t* column_sums; ///< Unless it is null, each column's codes are added to its sum here.
    bool prefetches = false;   ///< Dense rows are prefetched a few KiB ahead.
};

/// The formats themselves are in formats/.
struct packed_format {
    std::string_view name;
    bool (*holds)(core::data_type weights);
    int bits; ///< Of an element.
    int kr;
    int depth_multiple;           ///< K is padded with zeros to a multiple of this power of two.
    bool has_column_sums = false; ///< An s32 for each column follows the panels.

    void (*pack)(const pack_args&);

    /// Writes the panel that starts at `column` back to its place in `to`.
    void (*unpack)(const method&, const packed_layout&, const std::byte* packed, std::int64_t column, const tile& to);
};

// Each format that holds a block type packs it with these.
void pack_blocks(const pack_args& args);
void unpack_blocks(const method& how, const packed_layout& layout, const std::byte* packed, std::int64_t column,
                   const tile& to);

/// Where the parts of one packed matrix lie.
struct packed_layout {
    packed_layout() = default;
    packed_layout(const packed_format& stored, std::int64_t width, std::int64_t lanes, std::int64_t depth,
                  std::int64_t columns)
        : format(&stored), k(depth), n(columns), panel_width(width), column_step(std::min(width, lanes)),
          column_bytes(((depth + stored.depth_multiple - 1) & -stored.depth_multiple) * stored.bits >> 3) {}
    packed_layout(const method& how, const kernel& row, std::int64_t depth, std::int64_t columns,
                  const panel_types& values = {})
        : packed_layout(*row.format, row.panel_width, how.lanes, depth, columns) {
        if (how.types.weights_group != 0)
            value_bytes = value_layout{how.types, values, depth}.column_bytes;
    }

    [[nodiscard]] std::int64_t padded(std::int64_t columns) const { return (columns + column_step - 1) & -column_step; }
    [[nodiscard]] std::int64_t padded_depth(std::int64_t depth) const { return (depth + format->kr - 1) & -format->kr; }
    [[nodiscard]] std::int64_t panels() const { return core::ceil_div(n, panel_width); }

    /// The padded width of the panel that starts at `column`.
    [[nodiscard]] std::int64_t width_at(std::int64_t column) const { return std::min(panel_width, padded(n - column)); }

    [[nodiscard]] std::int64_t sums_offset() const { return padded(n) * column_bytes; }
    [[nodiscard]] std::int64_t values_offset() const {
        return sums_offset() + (format->has_column_sums ? padded(n) * word_bytes : 0);
    }
    [[nodiscard]] std::int64_t bytes() const { return values_offset() + padded(n) * value_bytes; }

    /// The values of the panel that starts at `column`.
    [[nodiscard]] const std::byte* values_of(const std::byte* packed, std::int64_t column) const {
        return packed + values_offset() + column * value_bytes;
    }

    /// The part of a packed matrix from this column on, and from this k, which is a multiple of kr.
    [[nodiscard]] panel_view view(const std::byte* packed, std::int64_t first_k, std::int64_t column) const {
        const std::int64_t panel_start = column & -panel_width;
        const std::int64_t width = width_at(panel_start);
        const std::int64_t bits = (first_k * width + (column - panel_start) * format->kr) * format->bits;
        return {packed + panel_start * column_bytes + (bits >> 3), width * format->kr * format->bits >> 3,
                panel_width * column_bytes};
    }

    const packed_format* format;
    std::int64_t k;
    std::int64_t n;
    std::int64_t panel_width;     ///< A power of two.
    std::int64_t column_step;     ///< N is padded with zeros to a multiple of this.
    std::int64_t column_bytes;    ///< Over all of K.
    std::int64_t value_bytes = 0; ///< Likewise.
};

inline strided_matrix<const float> as_floats(const tile& matrix) {
    return {reinterpret_cast<const float*>(matrix.data), matrix.row_stride, matrix.column_stride};
}

} // namespace primlet::cpu::gemm
