// Integer multiply-adds within each 32-bit lane. They are assembly for the reason that accumulate is.
//
//   add_s16_pairs(sum, a, b)    sum += the two products of signed halves
//   add_byte_pairs(sum, u, s)   each half of sum += two products of unsigned and signed bytes; from AVX2
//   add_byte_quads(sum, u, s)   sum += four such products; with VNNI
#pragma once

#include "cpu/simd/integers.hpp"

namespace primlet::cpu::PRIMLET_TIER {

#if PRIMLET_TIER_WIDTH > 128

PRIMLET_INLINE void add_s16_pairs(vint& sum, vint a, vint b) {
    vint products;
    asm("vpmaddwd %3, %2, %1\n\tvpaddd %1, %0, %0" : "+v"(sum), "=v"(products) : "v"(a), "v"(b));
}

PRIMLET_INLINE void add_byte_pairs(vint& sum, vint unsigned_bytes, vint signed_bytes) {
    vint products;
    asm("vpmaddubsw %3, %2, %1\n\tvpaddw %1, %0, %0"
        : "+v"(sum), "=v"(products)
        : "v"(unsigned_bytes), "v"(signed_bytes));
}

PRIMLET_INLINE void add_byte_quads(vint& sum, vint unsigned_bytes, vint signed_bytes) {
#if PRIMLET_TIER_WIDTH == 512
    asm("vpdpbusd %2, %1, %0" : "+v"(sum) : "v"(unsigned_bytes), "v"(signed_bytes));
#else
    asm("%{vex%} vpdpbusd %2, %1, %0" : "+x"(sum) : "x"(unsigned_bytes), "x"(signed_bytes));
#endif
}

#else

PRIMLET_INLINE void add_s16_pairs(vint& sum, vint a, vint b) {
#ifdef __x86_64__
    asm("pmaddwd %2, %1\n\tpaddd %1, %0" : "+x"(sum), "+x"(a) : "x"(b));
#else
    const auto low = [](vint pairs) { return ((pairs & 0xFFFF) ^ 0x8000) - 0x8000; };
    const vint products = low(a) * low(b) + (a >> 16) * (b >> 16);
    sum = bits_as<vint>(bits_as<raw<std::uint32_t>>(sum) + bits_as<raw<std::uint32_t>>(products));
#endif
}

#endif

} // namespace primlet::cpu::PRIMLET_TIER
