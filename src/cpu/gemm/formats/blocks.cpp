// Packs GGUF's block types. Their codes go into words, and their scales into the arrays of value_layout.hpp.
//
// Codes of 8 and 4 bits take the formats of integers. Those of 5 and 6 bits stay unsigned, and a column's kr codes take
// several words. A row of a panel then has all those words for its first vector of columns, and then for its second.
#include "cpu/gemm/formats/code_words.hpp"
#include "cpu/gemm/packed_format.hpp"

#include <cstring>

namespace primlet::cpu::gemm {
namespace {

using std::int64_t;
using std::uint32_t;

/// A column is taken apart in segments of this length, so that a vector's columns stay in L1.
constexpr int64_t segment_length = 1024;
constexpr int64_t most_lanes = 16;

/// A column's segment, as quads or as the words of a pack.
using segment_words = std::array<uint32_t, segment_length / 4>;

template <class Layout>
void make_words(const uint32_t* quads, int64_t depth, uint32_t flip, uint32_t* to) {
    for (int64_t left = depth / 4 / Layout::quads; left > 0; --left, quads += Layout::quads) {
#pragma GCC unroll 8
        for (int word = 0; word < Layout::words; ++word) {
            uint32_t bits = flip;
#pragma GCC unroll 8
            for (int quad = 0; quad < Layout::quads; ++quad)
                bits ^= (quads[quad] & Layout::field(quad, word).mask) << Layout::field(quad, word).shift;
            *to++ = bits;
        }
    }
}

template <class Layout>
void make_quads(const uint32_t* words, int64_t depth, uint32_t flip, uint32_t* to) {
    for (int64_t left = depth / 4 / Layout::quads; left > 0; --left, words += Layout::words) {
#pragma GCC unroll 8
        for (int quad = 0; quad < Layout::quads; ++quad)
            *to++ = Layout::template quad<uint32_t>(quad, [=](int word) { return words[word] ^ flip; });
    }
}

template <class Visit>
void with_words(int bits, Visit visit) {
    bits == 4 ? visit(code_words<4>{}) : bits == 5 ? visit(code_words<5>{}) : visit(code_words<6>{});
}

/// int4 stores unsigned codes as signed ones.
uint32_t flip_for(const packed_format& format) { return &format == &formats::int4 ? 0x88888888 : 0; }

/// One panel of a packed matrix.
class block_panel {
public:
    block_panel(const method& how, const packed_layout& layout, const std::byte* packed, int64_t column)
        : layout_(layout), arrays_(how.types, {}, layout.k), width_(layout.width_at(column)),
          codes_(const_cast<std::byte*>(layout.view(packed, 0, column).data)),
          values_(const_cast<std::byte*>(layout.values_of(packed, column))) {}

    /// The padding of a last panel must hold finite numbers.
    void clear() const {
        std::memset(codes_, 0, width_ * layout_.column_bytes);
        std::memset(values_, 0, width_ * layout_.value_bytes);
    }

    [[nodiscard]] int64_t width() const { return width_; }

    /// How many words a column has in each row of the panel.
    [[nodiscard]] int64_t words_in_row() const { return layout_.format->kr * layout_.format->bits / 32; }

    /// The first of a column's words in the row for this k. Its others in that row lie a vector apart.
    [[nodiscard]] uint32_t* words(int64_t k, int64_t column) const {
        const int64_t lane = column % layout_.column_step;
        return reinterpret_cast<uint32_t*>(codes_) + k * layout_.format->bits / 32 * width_ +
               (column - lane) * words_in_row() + lane;
    }

    [[nodiscard]] blocks::parts parts(int64_t k, int64_t column, void* codes) const {
        const auto place = [&](const value_array& array) {
            const int64_t row = array ? k >> __builtin_ctzll(array.group) : 0;
            return array ? values_ + array.start * width_ + (row * width_ + column) * array.type.bytes() : nullptr;
        };
        return {static_cast<std::uint8_t*>(codes), place(arrays_.scales),         place(arrays_.offsets),
                place(arrays_.scale_factors),      place(arrays_.offset_factors), width_};
    }

private:
    const packed_layout& layout_;
    value_layout arrays_;
    int64_t width_;
    std::byte* codes_;
    std::byte* values_;
};

/// So many columns from this one on, over one segment.
void pack_vector(const pack_args& args, const block_panel& panel, int64_t column, int64_t count, core::range depth) {
    const packed_format& format = *args.layout.format;
    const int64_t in_panel = column % args.layout.panel_width;
    const tile from = args.from.from(depth.begin, column);
    const int64_t column_step = from.moved(from.column_stride).data - from.data;
    const int64_t bytes = from.type.bytes_of(depth.size());
    alignas(64) segment_words quads;
    alignas(64) std::array<segment_words, most_lanes> words;
    for (int64_t index = 0; index < count; ++index) {
        const std::byte* const own = from.data + index * column_step;
        for (int64_t line = 0; line < bytes; line += 64) // A segment is too short for the hardware to follow.
            __builtin_prefetch(
                reinterpret_cast<const void*>(reinterpret_cast<std::uintptr_t>(own) + 4 * column_step + line));
        args.how.block_kernels.split(
            from.type.id, own, depth.size(),
            panel.parts(depth.begin, in_panel + index, format.bits == 8 ? words[index].data() : quads.data()));
        if (format.bits != 8)
            with_words(format.bits, [&]<class Layout>(Layout /*which*/) {
                make_words<Layout>(quads.data(), depth.size(), flip_for(format), words[index].data());
            });
    }

    const helper_kernels& helpers = args.how.helpers;
    const auto transpose = [&](float* to, int64_t stride) {
        helpers.transpose_words({reinterpret_cast<const std::byte*>(words.data()), segment_length}, count,
                                depth.size() * format.bits / 8, to, stride);
    };
    auto* const to = reinterpret_cast<float*>(panel.words(depth.begin, in_panel));
    if (panel.words_in_row() == 1)
        return transpose(to, panel.width());
    alignas(64) std::array<float, segment_length / 4 * most_lanes> vectors;
    const int64_t row_words = panel.words_in_row() * args.how.lanes;
    transpose(vectors.data(), args.how.lanes);
    helpers.copy({vectors.data(), row_words, 1}, depth.size() / format.kr, row_words, to,
                 panel.words_in_row() * panel.width());
}

constexpr packed_format unsigned_codes(const char* name, int bits, int kr, bool (*holds)(core::data_type)) {
    return {name, holds, bits, kr, kr, false, pack_blocks, unpack_blocks};
}

} // namespace

void pack_blocks(const pack_args& args) {
    const packed_layout& layout = args.layout;
    for (int64_t first = args.columns.begin; first < args.columns.end; first += layout.panel_width) {
        const block_panel panel{args.how, layout, args.packed, first};
        const int64_t end = std::min(first + layout.panel_width, args.columns.end);
        if (end - first < panel.width())
            panel.clear();
        for (int64_t column = first; column < end; column += args.how.lanes)
            for (int64_t k = 0; k < layout.k; k += segment_length)
                pack_vector(args, panel, column, std::min(args.how.lanes, end - column),
                            {k, std::min(k + segment_length, layout.k)});
    }
}

void unpack_blocks(const method& how, const packed_layout& layout, const std::byte* packed, int64_t column,
                   const tile& to) {
    const packed_format& format = *layout.format;
    const block_panel panel{how, layout, packed, column};
    const int64_t in_row = panel.words_in_row();
    segment_words quads;
    segment_words words;
    for (int64_t k = 0; k < layout.k; k += segment_length)
        for (int64_t index = 0; index < std::min(layout.panel_width, layout.n - column); ++index) {
            const int64_t depth = std::min(segment_length, layout.k - k);
            const uint32_t* const own = panel.words(k, index);
            for (int64_t row = 0; row < depth / format.kr; ++row)
                for (int64_t word = 0; word < in_row; ++word)
                    words[row * in_row + word] = own[row * in_row * panel.width() + word * how.lanes];
            if (format.bits != 8)
                with_words(format.bits, [&]<class Layout>(Layout /*which*/) {
                    make_quads<Layout>(words.data(), depth, flip_for(format), quads.data());
                });
            uint32_t* const joined = format.bits == 8 ? words.data() : quads.data();
            how.block_kernels.join(to.type.id, panel.parts(k, index, joined), depth, to.from(k, column + index).data);
        }
}

constinit const packed_format formats::uint5 =
    unsigned_codes("uint5", 5, 32, [](core::data_type type) { return type == PRIMLET_Q5_0 || type == PRIMLET_Q5_K; });
constinit const packed_format formats::uint6 =
    unsigned_codes("uint6", 6, 16, [](core::data_type type) { return type == PRIMLET_Q6_K; });

/// Each nibble is a place in its type's table.
constinit const packed_format formats::table4 = unsigned_codes(
    "table4", 4, 8, [](core::data_type type) { return type == PRIMLET_IQ4_NL || type == PRIMLET_MXFP4; });

} // namespace primlet::cpu::gemm
