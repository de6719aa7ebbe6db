// Packs GGUF's block types. Their codes go into words, and their scales into the arrays of value_layout.hpp.
//
// Codes of 8 and 4 bits take the formats of integers. Those of 5 and 6 bits stay unsigned: a column's kr codes are the
// words of their low nibbles, laid out as in int4, and then one word of their high bits. Byte i of that word has those
// of codes i, i + 4, i + 8 and so on, from its lowest bit up.
#include "cpu/gemm/packed_format.hpp"

#include <cstring>

namespace primlet::cpu::gemm {
namespace {

using std::int64_t;
using std::uint32_t;
using std::uint64_t;

/// A column is taken apart in segments of this length, so that a vector's columns stay in L1.
constexpr int64_t segment_length = 1024;
constexpr int64_t most_lanes = 16;

/// Eight codes are taken at a time, as the bytes of a 64-bit word.
constexpr uint64_t in_each_byte(int width) { return ((uint64_t{1} << width) - 1) * 0x0101010101010101; }

/// The last four codes' fields go above the first four's.
constexpr uint32_t folded(uint64_t codes, int width) {
    const uint64_t fields = codes & in_each_byte(width);
    return static_cast<uint32_t>(fields | fields >> (32 - width));
}

constexpr uint64_t unfolded(uint32_t word, int width) {
    return (word | uint64_t{word >> width} << 32) & in_each_byte(width);
}

template <int Bits>
struct code_words {
    static constexpr int high_bits = Bits - 4;
    static constexpr int nibble_words = Bits == 4 ? 1 : 4 / std::max(high_bits, 1);
    static constexpr int words = Bits == 4 ? 1 : nibble_words + 1;

    static void make(const uint64_t* codes, int64_t count, uint32_t flip, uint32_t* to) {
        for (int64_t unit = 0; unit < count / 8 / nibble_words; ++unit, to += words) {
            uint32_t high = 0;
            for (int word = 0; word < nibble_words; ++word, ++codes) {
                to[word] = folded(*codes, 4) ^ flip;
                high |= folded(*codes >> 4, high_bits) << 2 * high_bits * word;
            }
            if constexpr (Bits > 4)
                to[nibble_words] = high;
        }
    }

    static void read(const uint32_t* from, int64_t count, uint32_t flip, uint64_t* codes) {
        for (int64_t unit = 0; unit < count / 8 / nibble_words; ++unit, from += words)
            for (int word = 0; word < nibble_words; ++word)
                *codes++ = unfolded(from[word] ^ flip, 4) | unfolded(from[words - 1] >> 2 * high_bits * word, high_bits)
                                                                << 4;
    }
};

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
        : layout_(layout), arrays_(how.types, {}, layout.k), width_(layout.stored_width_at(column)),
          codes_(const_cast<std::byte*>(layout.view(packed, 0, column).data)),
          values_(const_cast<std::byte*>(layout.values_of(packed, column))) {}

    /// The padding of a last panel must hold finite numbers.
    void clear() const {
        std::memset(codes_, 0, width_ * layout_.column_bytes);
        std::memset(values_, 0, width_ * layout_.value_bytes);
    }

    [[nodiscard]] int64_t width() const { return width_; }

    [[nodiscard]] uint32_t* words(int64_t k, int64_t column) const {
        return reinterpret_cast<uint32_t*>(codes_) + k * layout_.format->bits / 32 * width_ + column;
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
    alignas(64) std::array<uint64_t, segment_length / 8> codes;
    alignas(64) std::array<std::array<uint32_t, segment_length / 4>, most_lanes> words;
    for (int64_t index = 0; index < count; ++index) {
        const std::byte* const own = from.data + index * column_step;
        for (int64_t line = 0; line < bytes; line += 64) // A segment is too short for the hardware to follow.
            __builtin_prefetch(
                reinterpret_cast<const void*>(reinterpret_cast<std::uintptr_t>(own) + 4 * column_step + line));
        void* const split = format.bits == 8 ? static_cast<void*>(words[index].data()) : codes.data();
        args.how.block_kernels.split(from.type.id, own, depth.size(),
                                     panel.parts(depth.begin, in_panel + index, split));
        if (format.bits != 8)
            with_words(format.bits, [&](auto kind) {
                kind.make(codes.data(), depth.size(), flip_for(format), words[index].data());
            });
    }
    args.how.helpers.transpose_words({reinterpret_cast<const std::byte*>(words.data()), segment_length}, count,
                                     depth.size() * format.bits / 8,
                                     reinterpret_cast<float*>(panel.words(depth.begin, in_panel)), panel.width());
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
    std::array<uint64_t, segment_length / 8> codes;
    std::array<uint32_t, segment_length / 4> words;
    for (int64_t k = 0; k < layout.k; k += segment_length)
        for (int64_t index = 0; index < std::min(layout.panel_width, layout.n - column); ++index) {
            const int64_t depth = std::min(segment_length, layout.k - k);
            const uint32_t* const own = panel.words(k, index);
            for (int64_t word = 0; word < depth * format.bits / 32; ++word)
                words[word] = own[word * panel.width()];
            if (format.bits != 8)
                with_words(format.bits,
                           [&](auto kind) { kind.read(words.data(), depth, flip_for(format), codes.data()); });
            void* const joined = format.bits == 8 ? static_cast<void*>(words.data()) : codes.data();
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
