// The NEON part of cpu/simd/dot.hpp. Its multiply-adds can take one factor from a single lane of a register.
//
// They are volatile assembly, which keeps them in the order that they are written in. GCC's own order needs more
// registers than a tile leaves, and makes the cores that run in order wait.
#pragma once

namespace primlet::cpu::PRIMLET_TIER {

/// Stands for a vector that has this word of `words` in every lane.
template <int Lane>
struct word_in {
    vint words;
};

template <int Lane>
PRIMLET_INLINE void accumulate(vfloat& sum, word_in<Lane> a, vfloat b) {
    asm volatile("fmla %0.4s, %1.4s, %2.s[%3]" : "+w"(sum.data) : "w"(b.data), "w"(a.words), "i"(Lane));
}

/// Together these two do what add_s16_pairs does, for a b that holds the first of every lane's pair and then the
/// seconds.
template <int Lane>
PRIMLET_INLINE void add_s16_firsts(vint& sum, word_in<Lane> a, vint b) {
    asm volatile("smlal %0.4s, %1.4h, %2.h[%3]" : "+w"(sum) : "w"(b), "x"(a.words), "i"(2 * Lane));
}

template <int Lane>
PRIMLET_INLINE void add_s16_seconds(vint& sum, word_in<Lane> a, vint b) {
    asm volatile("smlal2 %0.4s, %1.8h, %2.h[%3]" : "+w"(sum) : "w"(b), "x"(a.words), "i"(2 * Lane + 1));
}

/// Each lane of sum += four products of signed bytes. It needs neon_dotprod.
template <int Lane>
PRIMLET_INLINE void add_signed_quads(vint& sum, word_in<Lane> a, vint b) {
    asm volatile("sdot %0.4s, %1.16b, %2.4b[%3]" : "+w"(sum) : "w"(b), "w"(a.words), "i"(Lane));
}

/// Each lane of sum += two products of bf16. It needs neon_bf16. Whatever FPCR says, it takes subnormals as zeros, and
/// rounds to odd.
template <int Lane>
PRIMLET_INLINE void add_bf16_pairs(vfloat& sum, word_in<Lane> a, vfloat b) {
    asm volatile("bfdot %0.4s, %1.8h, %2.2h[%3]" : "+w"(sum.data) : "w"(b.data), "w"(a.words), "i"(Lane));
}

/// sum is a 2x2 matrix, a two rows of two words, and b two such columns. Each gives the bits of two of the dot products
/// above, one after the other. The one for bytes needs neon_i8mm.
PRIMLET_INLINE void add_matrix_product(vint& sum, vint a, vint b) {
    asm volatile("smmla %0.4s, %1.16b, %2.16b" : "+w"(sum) : "w"(a), "w"(b));
}

PRIMLET_INLINE void add_matrix_product(vfloat& sum, vint a, vint b) {
    asm volatile("bfmmla %0.4s, %1.8h, %2.8h" : "+w"(sum.data) : "w"(a), "w"(b));
}

} // namespace primlet::cpu::PRIMLET_TIER
