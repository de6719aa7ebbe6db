// The codes that only block types have. Each format of them can be read as words of int8, so every Product for int8
// serves them too. formats/code_words.hpp describes their layouts.
//
// A reader has:
//   format, quads, words         a row of the pack gives `quads` words for each column, and takes so many itself
//   quad(from, index, terms)     one vector of those words
#pragma once

#include "cpu/gemm/formats/code_words.hpp"
#include "cpu/gemm/kernel.hpp"
#include "cpu/gemm/tier/products.hpp"
#include "cpu/simd/lookup.hpp"

namespace primlet::cpu::gemm::PRIMLET_TIER {

template <int Bits>
struct codes_in_words {
    static constexpr int quads = code_words<Bits>::quads;
    static constexpr int words = code_words<Bits>::words;

    PRIMLET_INLINE static vint quad(const std::byte* from, int index, code_terms /*terms*/) {
        using vword = raw<std::uint32_t>;
        return bits_as<vint>(code_words<Bits>::template quad<vword>(
            index, [=](int word) { return load_raw<vword>(from + word * vector_bytes); }));
    }
};

/// They are small enough to be taken as signed or as unsigned bytes.
template <int Bits>
struct unsigned_codes : codes_in_words<Bits> {
    static constexpr const packed_format& format = Bits == 5 ? formats::uint5 : formats::uint6;
};

struct table_codes : codes_in_words<4> {
    static constexpr const packed_format& format = formats::table4;

    PRIMLET_INLINE static vint quad(const std::byte* from, int index, code_terms terms) {
        return bits_as<vint>(look_up_bytes(terms.table, bits_as<vbyte>(codes_in_words::quad(from, index, terms))));
    }
};

/// The Product that gives those words to `Bytes`, a Product for int8.
template <class Codes, class Bytes>
struct through : Bytes {
    static constexpr int parts = Codes::quads * Bytes::parts;
    static constexpr int k_per_row = 4 * Codes::quads;
    static constexpr int vector_stride = Codes::words * vector_bytes;
    static constexpr int parts_per_load = Bytes::parts;

    PRIMLET_INLINE static auto weights(const std::byte* from, int part, code_terms terms) {
        const vint words = Codes::quad(from, part / Bytes::parts, terms);
        return Bytes::weights(reinterpret_cast<const std::byte*>(&words), part % Bytes::parts, terms);
    }
};

} // namespace primlet::cpu::gemm::PRIMLET_TIER
