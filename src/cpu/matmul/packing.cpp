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

/// Gives each element of some rows of words a row of its own. Nibbles become bytes.
template <class Element>
void separate_rows(const gemm_method& method, const weights_layout& layout, const std::uint32_t* words, tile_size size,
                   Element* to) {
    const auto bits = static_cast<int>(32 / layout.interleave);
    const auto shift = static_cast<Element>(method.weights_shift());
    for (std::int64_t row = 0; row < size.rows; ++row) {
        const auto part = static_cast<int>(row % layout.interleave);
        const int above = 32 - bits - (bits == 4 ? part % 4 * 8 + part / 4 * 4 : part * bits);
        const std::uint32_t* const own = words + row / layout.interleave * size.columns;
        std::transform(own, own + size.columns, to + row * size.columns, [=](std::uint32_t word) {
            return static_cast<Element>((static_cast<std::int32_t>(word << above) >> (32 - bits)) + shift);
        });
    }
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

void unpack_panel(const gemm_method& method, const tile_mover& mover, const weights_layout& layout,
                  const std::byte* packed, std::int64_t panel, const tile& to) {
    if (layout.as_dots)
        return mover.move({const_cast<std::byte*>(packed), to.type, 1, layout.padded(layout.k)}, to,
                          {layout.k, layout.n});
    const std::int64_t column = panel * layout.panel_width;
    const std::int64_t width = layout.width_at(column);
    const tile_size size{layout.k, std::min(layout.panel_width, layout.n - column)};
    if (layout.interleave == 1)
        return mover.move({const_cast<std::byte*>(layout.piece(packed, 0, column).data), to.type, width, 1},
                          to.from(0, column), size);

    constexpr std::int64_t band_rows = 64;
    alignas(64) std::array<std::uint16_t, band_rows * 32> band;
    const core::data_type bytes{method.weights_shift() != 0 ? PRIMLET_U8 : PRIMLET_S8};
    for_each_piece(size, {band_rows, size.columns}, [&](std::int64_t row, std::int64_t /*column*/, tile_size piece) {
        const auto* const words = reinterpret_cast<const std::uint32_t*>(layout.piece(packed, row, column).data);
        if (to.type.is_code())
            separate_rows(method, layout, words, {piece.rows, width}, reinterpret_cast<std::uint8_t*>(band.data()));
        else
            separate_rows(method, layout, words, {piece.rows, width}, band.data());
        mover.move({reinterpret_cast<std::byte*>(band.data()), to.type.is_code() ? bytes : to.type, width, 1},
                   to.from(row, column), piece);
    });
}

} // namespace primlet::cpu
