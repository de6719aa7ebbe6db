// The x86 part of cpu/simd/dot.hpp. These are assembly for the reason that accumulate is.
#pragma once

namespace primlet::cpu::PRIMLET_TIER {

#if PRIMLET_TIER_WIDTH > 128

PRIMLET_INLINE void add_s16_pairs(vint& sum, vint a, vint b) {
    vint products;
    asm("vpmaddwd %3, %2, %1\n\tvpaddd %1, %0, %0" : "+v"(sum), "=v"(products) : "v"(a), "v"(b));
}

PRIMLET_INLINE vint byte_pairs(vint unsigned_bytes, vint signed_bytes) {
    vint products;
    asm("vpmaddubsw %2, %1, %0" : "=v"(products) : "v"(unsigned_bytes), "v"(signed_bytes));
    return products;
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
    asm("pmaddwd %2, %1\n\tpaddd %1, %0" : "+x"(sum), "+x"(a) : "x"(b));
}

#endif

} // namespace primlet::cpu::PRIMLET_TIER
