// The formats that fill a 32-bit word with kr elements of one column, as dot-product instructions take them. Unsigned
// codes are stored as signed ones.
#include "cpu/gemm/packed_format.hpp"

namespace primlet::cpu::gemm {
namespace {

bool has_dense_rows(const tile& from) { return from.column_stride == 1 && from.type.bits() > 4; }

/// Several panels at once only if the rows are dense.
void interleave(const pack_args& args, const tile& from, std::int64_t columns, dense_rows<std::uint32_t> to) {
    const helper_kernels& helpers = args.how.helpers;
    const std::int64_t depth = args.layout.k;
    const auto flip = static_cast<std::uint8_t>(args.how.types.weights_shift());
    const int kr = args.layout.format->kr;
    const bool is_nibbles = from.type.bits() == 4;

    if (has_dense_rows(from)) {
        constexpr std::int64_t lead_words = 1024;
        const std::int64_t lead = args.prefetches ? core::round_up(lead_words / columns + 1, interleave_band_words) : 0;
        return helpers.interleave({{from.data, from.row_stride},
                                   depth,
                                   columns,
                                   kr,
                                   flip,
                                   to,
                                   args.layout.column_bytes / word_bytes * to.stride,
                                   lead * word_bytes * from.row_stride});
    }

    // Columns that are dense along K already consist of words, which need only be transposed.
    if (const std::int64_t bytes = from.type.bytes(); from.row_stride == 1 && flip == 0 && !is_nibbles)
        return helpers.transpose_words({from.data, from.column_stride * bytes}, columns, depth * bytes,
                                       reinterpret_cast<float*>(to.data), to.stride);

    constexpr std::int64_t band_rows = 128;
    alignas(64) std::array<std::byte, band_rows * 64> band;
    const core::data_type type = !is_nibbles ? from.type : core::data_type{flip != 0 ? PRIMLET_U8 : PRIMLET_S8};
    for (std::int64_t row = 0; row < depth; row += band_rows) {
        const std::int64_t rows = std::min(band_rows, depth - row);
        args.how.mover.move(from.from(row, 0), {band.data(), type, to.stride, 1}, {rows, columns});
        helpers.interleave(
            {{band.data(), to.stride}, rows, columns, kr, flip, {to.data + row / kr * to.stride, to.stride}});
    }
}

void pack_panels(const pack_args& args) {
    if (args.from.type.has_blocks())
        return pack_blocks(args);
    const packed_layout& layout = args.layout;
    const std::int64_t rows = layout.column_bytes / word_bytes;
    for (std::int64_t column = args.columns.begin, count = 0; column < args.columns.end; column += count) {
        // Dense rows are interleaved for all whole panels at once, and so are read along their length.
        const std::int64_t left = args.columns.end - column;
        count =
            std::max(has_dense_rows(args.from) ? left & -layout.panel_width : 0, std::min(layout.panel_width, left));
        const std::int64_t width = layout.width_at(column);
        auto* const words = reinterpret_cast<std::uint32_t*>(args.packed) + column * rows;
        interleave(args, args.from.from(0, column), count, {words, width});
        for (std::int64_t first = 0; args.column_sums != nullptr && first < count; first += width)
            args.how.helpers.sum_columns(words + first * rows, rows, width, args.column_sums + column + first);
    }
}

/// Gives each element of some rows of words a row of its own. Nibbles become bytes.
template <class Element>
void separate_rows(const packed_format& format, int shift, const std::uint32_t* words, tile_size size, Element* to) {
    const int bits = format.bits;
    for (std::int64_t row = 0; row < size.rows; ++row) {
        const auto part = static_cast<int>(row % format.kr);
        const int above = 32 - bits - (bits == 4 ? part % 4 * 8 + part / 4 * 4 : part * bits);
        const std::uint32_t* const own = words + row / format.kr * size.columns;
        std::transform(own, own + size.columns, to + row * size.columns, [=](std::uint32_t word) {
            return static_cast<Element>((static_cast<std::int32_t>(word << above) >> (32 - bits)) + shift);
        });
    }
}

void unpack_panel(const method& how, const packed_layout& layout, const std::byte* packed, std::int64_t column,
                  const tile& to) {
    if (to.type.has_blocks())
        return unpack_blocks(how, layout, packed, column, to);
    constexpr std::int64_t band_rows = 64;
    alignas(64) std::array<std::uint16_t, band_rows * 32> band;
    const int shift = how.types.weights_shift();
    const core::data_type type = to.type.is_code() ? core::data_type{shift != 0 ? PRIMLET_U8 : PRIMLET_S8} : to.type;
    const std::int64_t width = layout.width_at(column);
    for (std::int64_t row = 0; row < layout.k; row += band_rows) {
        const std::int64_t rows = std::min(band_rows, layout.k - row);
        const auto* const words = reinterpret_cast<const std::uint32_t*>(layout.view(packed, row, column).data);
        if (to.type.is_code())
            separate_rows(*layout.format, shift, words, {rows, width}, reinterpret_cast<std::uint8_t*>(band.data()));
        else
            separate_rows(*layout.format, shift, words, {rows, width}, band.data());
        how.mover.move({reinterpret_cast<std::byte*>(band.data()), type, width, 1}, to.from(row, column),
                       {rows, std::min(width, layout.n - column)});
    }
}

constexpr packed_format words(const char* name, int bits, bool has_column_sums, bool (*holds)(core::data_type)) {
    return {name, holds, bits, 32 / bits, 32 / bits, has_column_sums, pack_panels, unpack_panel};
}

template <int Bits>
bool is_code_of(core::data_type type) {
    const bool has_integer_blocks = type == PRIMLET_Q8_0 || type == PRIMLET_Q4_0 || type == PRIMLET_Q4_K;
    return (type.is_code() || has_integer_blocks) && type.bits() == Bits;
}

} // namespace

constinit const packed_format formats::bf16 =
    words("bf16", 16, false, [](core::data_type type) { return type == PRIMLET_BF16; });
constinit const packed_format formats::int8 = words("int8", 8, true, is_code_of<8>);

/// The low nibbles of a word's bytes hold its first four elements, so a mask leaves four that follow each other.
constinit const packed_format formats::int4 = words("int4", 4, false, is_code_of<4>);

} // namespace primlet::cpu::gemm
