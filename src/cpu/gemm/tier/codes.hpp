// The codes that only block types have. Each format of them can be read as words of int8, so every Product for int8
// serves them too. formats/blocks.cpp describes their layouts.
//
// A reader has:
//   format, quads, word_rows     a row of the pack gives `quads` words for each column, and takes so many itself
//   quad(from, index, terms)     one vector of those words
#pragma once

#include "cpu/gemm/kernel.hpp"
#include "cpu/gemm/tier/products.hpp"
#include "cpu/simd/lookup.hpp"

namespace primlet::cpu::gemm::PRIMLET_TIER {

PRIMLET_INLINE raw<std::uint32_t> nibbles_at(const std::byte* from, int part) {
    return load_raw<raw<std::uint32_t>>(from) >> 4 * part & 0x0F0F0F0F;
}

/// They are small enough to be taken as signed or as unsigned bytes.
template <int Bits>
struct unsigned_codes {
    static constexpr const packed_format& format = Bits == 5 ? formats::uint5 : formats::uint6;
    static constexpr int quads = 8 / (Bits - 4);
    static constexpr int word_rows = quads / 2 + 1;

    PRIMLET_INLINE static vint quad(const std::byte* from, int index, code_terms /*terms*/) {
        const auto high = load_raw<raw<std::uint32_t>>(from + quads / 2 * word_row_bytes);
        const int first = index * (Bits - 4);
        const auto in_place = first > 4 ? high >> (first - 4) : high << (4 - first);
        return bits_as<vint>(nibbles_at(from + index / 2 * word_row_bytes, index % 2) |
                             (in_place & ((1U << Bits) - 16) * 0x01010101));
    }
};

struct table_codes {
    static constexpr const packed_format& format = formats::table4;
    static constexpr int quads = 2;
    static constexpr int word_rows = 1;

    PRIMLET_INLINE static vint quad(const std::byte* from, int index, code_terms terms) {
        return bits_as<vint>(look_up_bytes(terms.table, bits_as<vbyte>(nibbles_at(from, index))));
    }
};

/// The Product that gives those words to `Bytes`, a Product for int8.
template <class Codes, class Bytes>
struct through : Bytes {
    static constexpr int parts = Codes::quads * Bytes::parts;
    static constexpr int k_per_row = 4 * Codes::quads;
    static constexpr int word_rows = Codes::word_rows;
    static constexpr int parts_per_load = Bytes::parts;

    PRIMLET_INLINE static auto weights(const std::byte* from, int part, code_terms terms) {
        const vint words = Codes::quad(from, part / Bytes::parts, terms);
        return Bytes::weights(reinterpret_cast<const std::byte*>(&words), part % Bytes::parts, terms);
    }
};

} // namespace primlet::cpu::gemm::PRIMLET_TIER
