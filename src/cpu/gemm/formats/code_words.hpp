// How codes of 4 to 6 bits fill a few 32-bit words. A quad is four codes that follow each other, as the bytes of a
// word.
//
// The first quads lie in the low bits of one word each, so a mask widens them. The bits to spare above them, taken word
// after word, hold the other quads. Byte i of every word has only bits of code i of each quad.
//
//     6 bits:   word 0          word 1          word 2
//               d d a a a a a a d d b b b b b b d d c c c c c c
#pragma once

#include <cstdint>

namespace primlet::cpu::gemm {

/// Where a word keeps its part of a quad: the part is (word >> shift) & mask.
struct code_field {
    int shift;
    std::uint32_t mask; ///< It is 0 if the word has none of the quad.
};

template <int Bits>
struct code_words {
    static constexpr int quads = Bits == 4 ? 2 : Bits == 6 ? 4 : 8;
    static constexpr int words = quads * Bits / 8;

    [[gnu::always_inline]] static constexpr code_field field(int quad, int word) {
        constexpr std::uint32_t whole = (1U << Bits) - 1;
        constexpr int spare = 8 - Bits;
        if (quad < words)
            return {0, quad == word ? whole * 0x01010101 : 0};
        const int shift = Bits + (quad - words) * Bits - word * spare;
        const bool has_part = shift > 0 && shift < 8;
        return has_part ? code_field{shift, ((0xFF - whole) >> shift & whole) * 0x01010101} : code_field{0, 0};
    }

    /// `Word` is an integer or a vector of them, and word_at(index) gives one.
    template <class Word, class Read>
    [[gnu::always_inline]] static constexpr Word quad(int index, Read word_at) {
        Word codes{};
#pragma GCC unroll 8
        for (int word = 0; word < words; ++word)
            if (const code_field part = field(index, word); part.mask != 0)
                codes |= word_at(word) >> part.shift & part.mask;
        return codes;
    }
};

} // namespace primlet::cpu::gemm
