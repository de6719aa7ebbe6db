// The vector type of the tier being compiled, and what xsimd lacks or spells differently between its versions.
// Only tier objects include this folder.
//
// Each tier's header supplies `arch`, `vector_registers`, and these, for float vectors:
//   mul_add(a, b, c)           a * b + c, fused where the tier can
//   accumulate(sum, a, b)      sum = mul_add(a, b, sum) in one register; left to itself, GCC spills in unrolled loops
//   max_or_second(a, b), min_or_second(a, b)   b if either is NaN
//   load_first(p, n), store_first(p, v, n)     touch only the first n < lanes; the others load as 0
//   times_power_of_two(v, n)   v * 2^n for v near 1 and whole n in [-160, 129]
//   sum_of_lanes(v)            in a fixed order
//   transpose(rows)            a square of lanes x lanes
//   stream_line(to, from)      copies 64 bytes to an aligned address, past the cache; finish_streaming() orders it
#pragma once

#include <xsimd/xsimd.hpp>

#include <cstddef>
#include <cstdint>
#include <cstring>

#define PRIMLET_INLINE [[gnu::always_inline]] inline
#define PRIMLET_UNROLL _Pragma("GCC unroll 64")

#if PRIMLET_TIER_WIDTH == 512
#include "cpu/simd/x86/avx512.hpp"
#elif PRIMLET_TIER_WIDTH == 256
#include "cpu/simd/x86/avx2.hpp"
#else
#include "cpu/simd/baseline.hpp"
#endif

namespace primlet::cpu::PRIMLET_TIER {

constexpr int lanes = vfloat::size;
constexpr int cache_line = 64;

PRIMLET_INLINE vfloat load(const float* from) { return vfloat::load_unaligned(from); }
PRIMLET_INLINE void store(float* to, vfloat value) { value.store_unaligned(to); }

/// A whole vector if `count` allows, else its first `count` lanes.
PRIMLET_INLINE vfloat load_up_to(const float* from, std::int64_t count) {
    return count >= lanes ? load(from) : load_first(from, static_cast<int>(count));
}

PRIMLET_INLINE void store_up_to(float* to, vfloat value, std::int64_t count) {
    if (count >= lanes)
        store(to, value);
    else
        store_first(to, value, static_cast<int>(count));
}

/// Not std::min, whose one shared copy must not come from a tier object.
PRIMLET_INLINE std::int64_t smaller(std::int64_t a, std::int64_t b) { return a < b ? a : b; }

/// Addresses are integers here because a prefetch may point past the end of an object.
PRIMLET_INLINE void prefetch_to_l1(std::uintptr_t address) {
    __builtin_prefetch(reinterpret_cast<const void*>(address), 0, 3);
}

PRIMLET_INLINE void prefetch_to_l2(std::uintptr_t address) {
    __builtin_prefetch(reinterpret_cast<const void*>(address), 0, 2);
}

PRIMLET_INLINE std::uintptr_t address_of(const void* pointer) { return reinterpret_cast<std::uintptr_t>(pointer); }

} // namespace primlet::cpu::PRIMLET_TIER
