#include "cpu/matmul/packing.hpp"

#include <cstring>

namespace primlet::cpu {
namespace {

bool has_dense_rows(const tile& from) { return from.column_stride == 1 && from.type.bits() > 4; }

void interleave_columns(const gemm_method& method, const tile_mover& mover, const weights_layout& layout, tile from,
                        tile_size size, dense_rows<std::uint32_t> to, bool prefetches) {
    const auto flip = static_cast<std::uint8_t>(method.weights_shift());
    const auto per_word = static_cast<int>(layout.interleave);
    const bool is_nibbles = from.type.bits() == 4;

    if (has_dense_rows(from)) {
        constexpr std::int64_t lead_words = 1024;
        const std::int64_t lead_rows =
            prefetches ? core::round_up(lead_words / size.columns + 1, interleave_band_words) : 0;
        return method.helpers->interleave({{from.data, from.row_stride},
                                           size.rows,
                                           size.columns,
                                           per_word,
                                           flip,
                                           to,
                                           layout.rows_for(size.rows) * to.stride,
                                           lead_rows * word_bytes * from.row_stride});
    }

    // Columns that are dense along K already consist of words, which need only be transposed.
    if (const std::int64_t bytes = word_bytes / per_word; from.row_stride == 1 && flip == 0 && !is_nibbles)
        return method.helpers->transpose_words({from.data, from.column_stride * bytes}, size.columns, size.rows * bytes,
                                               reinterpret_cast<float*>(to.data), to.stride);

    constexpr std::int64_t band_rows = 128;
    alignas(64) std::array<std::byte, band_rows * 64> band;
    const core::data_type type = !is_nibbles ? from.type : core::data_type{flip != 0 ? PRIMLET_U8 : PRIMLET_S8};
    for_each_piece(size, {band_rows, size.columns}, [&](std::int64_t row, std::int64_t /*column*/, tile_size piece) {
        mover.move(from.from(row, 0), {band.data(), type, to.stride, 1}, piece);
        method.helpers->interleave({{band.data(), to.stride},
                                    piece.rows,
                                    piece.columns,
                                    per_word,
                                    flip,
                                    {to.data + row / per_word * to.stride, to.stride}});
    });
}

} // namespace

weights_layout::weights_layout(const gemm_method& method, std::int64_t depth, std::int64_t columns)
    : k(depth), n(columns), lanes(method.lanes) {
    const core::data_type type = method.types.weights;
    panel_width = type == PRIMLET_F32 ? method.strip_width : narrow_panel_vectors * lanes;
    interleave = type == PRIMLET_BF16 ? 2 : !type.is_code() ? 1 : type.bits() == 8 ? 4 : 8;
    cell_bytes = interleave * type.bits() / 8;
    has_sums = interleave == 4;
    // Summing the lanes costs as much as several steps along K.
    as_dots = method.dots != nullptr && n <= method.dots->most_columns && k >= 16 * n;
}

weights_piece weights_layout::piece(const std::byte* packed, std::int64_t first_k, std::int64_t column) const {
    if (as_dots)
        return {packed + first_k * word_bytes, padded(k) * word_bytes, 0};
    const std::int64_t panel_start = column & -panel_width;
    const std::int64_t width = width_at(panel_start);
    return {packed + panel_start * column_bytes() + (rows_for(first_k) * width + column - panel_start) * cell_bytes,
            width * cell_bytes, panel_width * column_bytes()};
}

void pack_panels(const gemm_method& method, const tile_mover& mover, const weights_layout& layout, const tile& from,
                 core::range panels, std::byte* packed, std::int32_t* sums, bool prefetches) {
    if (layout.k == 0)
        return;
    if (layout.as_dots)
        return method.helpers->copy(as_floats(from.transposed()), layout.n, layout.k, reinterpret_cast<float*>(packed),
                                    layout.padded(layout.k));

    const std::int64_t end = std::min(panels.end * layout.panel_width, layout.n);
    for (std::int64_t column = panels.begin * layout.panel_width, count = 0; column < end; column += count) {
        // Dense rows are interleaved for all whole panels at once, and so read along their length.
        const std::int64_t whole_panels =
            has_dense_rows(from) && layout.interleave > 1 ? (end - column) & -layout.panel_width : 0;
        count = std::max(whole_panels, std::min(layout.panel_width, end - column));
        const std::int64_t width = layout.width_at(column);
        const tile source = from.from(0, column);
        std::byte* const to = packed + column * layout.column_bytes();
        auto* const words = reinterpret_cast<std::uint32_t*>(to);
        if (from.type == PRIMLET_F32) {
            method.helpers->copy(as_floats(source), layout.k, count, reinterpret_cast<float*>(to), width);
        } else if (layout.interleave > 1) {
            interleave_columns(method, mover, layout, source, {layout.k, count}, {words, width}, prefetches);
        } else {
            if (count < width)
                std::memset(to, 0, width * layout.column_bytes());
            mover.move(source, {to, from.type, width, 1}, {layout.k, count});
        }
        const std::int64_t rows = layout.rows_for(layout.k);
        for (std::int64_t first = 0; sums != nullptr && first < count; first += width)
            method.helpers->sum_columns(words + first * rows, rows, width, sums + column + first);
    }
}

} // namespace primlet::cpu
