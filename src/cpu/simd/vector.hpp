// The vector type of the tier being compiled, and what xsimd lacks or spells differently between its versions.
// Only tier objects include this folder.
//
// The headers of this folder are generic, and each takes what it lists from the file of the same name in x86/ or arm/.
// Where it defines a function as a template, a port may overload that with a faster one. portable/ has versions without
// any intrinsic, which SSE2 uses and a new port can start from.
//
// The port supplies `arch`, and the traits that kernels ask in place of the architecture:
//   vector_registers           how many there are
//   has_masks                  a masked load or store is as fast as a whole one
//   multiplies_by_lane         a multiply-add can take one factor from a single lane of a register
//
// It also supplies these, for float vectors:
//   mul_add(a, b, c)           a * b + c, fused where the tier can
//   accumulate(sum, a, b)      sum = mul_add(a, b, sum) in one register; left to itself, GCC spills in unrolled loops
//   max_or_second(a, b), min_or_second(a, b)   b if either is NaN
//   has_nan(a, b)              in any lane of either
//   square_root(v)             correctly rounded
//   load_first(p, n), store_first(p, v, n)     touch only the first n < lanes; the others load as 0
//   times_power_of_two(v, n)   v * 2^n for v near 1 and whole n in [-160, 129]
//   sum_of_lanes(v)            in a fixed order
//   transpose(rows)            a square of lanes x lanes
//   stream_vector(to, v)       stores to an aligned address, past the cache; finish_streaming() orders it
#pragma once

#include "cpu/runtime/architecture.hpp"

#include <xsimd/xsimd.hpp>

#include <cstddef>
#include <cstdint>
#include <cstring>

#define PRIMLET_INLINE [[gnu::always_inline]] inline
#define PRIMLET_UNROLL _Pragma("GCC unroll 64")

#include PRIMLET_PORT(simd, vector.hpp)

namespace primlet::cpu::PRIMLET_TIER {

constexpr int lanes = vfloat::size;
constexpr int cache_line = 64;
constexpr int vector_bytes = sizeof(vfloat);

template <class T>
constexpr int lanes_of = vector_bytes / sizeof(T);

template <class Real>
using vec = xsimd::batch<Real, arch>;
using vdouble = vec<double>;

template <class Real>
PRIMLET_INLINE vec<Real> load(const Real* from) {
    return vec<Real>::load_unaligned(from);
}

template <class Real>
PRIMLET_INLINE void store(Real* to, vec<Real> value) {
    value.store_unaligned(to);
}

PRIMLET_INLINE vdouble mul_add(vdouble a, vdouble b, vdouble c) { return a * b + c; }
PRIMLET_INLINE vdouble max_or_second(vdouble a, vdouble b) { return xsimd::select(a > b, a, b); }
PRIMLET_INLINE vdouble min_or_second(vdouble a, vdouble b) { return xsimd::select(a < b, a, b); }

/// `extreme`, or NaN where `x` is. A mask that fills its lanes is a NaN itself, and is cheaper to merge than to select
/// by.
template <class Vector>
PRIMLET_INLINE Vector with_nans_of(Vector x, Vector extreme) {
    const auto is_nan = xsimd::isnan(x);
    if constexpr (sizeof is_nan == sizeof x)
        return extreme | __builtin_bit_cast(Vector, is_nan);
    else
        return xsimd::select(is_nan, x, extreme);
}

/// NaN if either is.
template <class Vector>
PRIMLET_INLINE Vector max_or_nan(Vector a, Vector b) {
    return with_nans_of(a, max_or_second(a, b));
}

template <class Vector>
PRIMLET_INLINE Vector min_or_nan(Vector a, Vector b) {
    return with_nans_of(a, min_or_second(a, b));
}

/// `x`, raised or lowered to a bound that is not NaN. A NaN stays one.
template <class Vector>
PRIMLET_INLINE Vector at_least(Vector x, Vector least) {
    return max_or_second(least, x);
}

template <class Vector>
PRIMLET_INLINE Vector at_most(Vector x, Vector most) {
    return min_or_second(most, x);
}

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

PRIMLET_INLINE void stream_line(void* to, const void* from) {
    PRIMLET_UNROLL
    for (int at = 0; at < cache_line; at += vector_bytes) {
        vfloat part;
        std::memcpy(&part.data, static_cast<const std::byte*>(from) + at, vector_bytes);
        stream_vector(static_cast<std::byte*>(to) + at, part);
    }
}

/// Calls visit(0) to visit(Count - 1), unrolled, so that arrays indexed by it stay in registers.
template <int Count, class Visit>
PRIMLET_INLINE void for_each_of(Visit visit) {
    PRIMLET_UNROLL
    for (int index = 0; index < Count; ++index)
        visit(index);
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

/// The lines of this many bytes, for a loop that consumes as many in a step.
template <std::size_t Bytes>
PRIMLET_INLINE void prefetch_lines(std::uintptr_t address) {
    PRIMLET_UNROLL
    for (std::size_t offset = 0; offset < Bytes; offset += cache_line)
        prefetch_to_l1(address + offset);
}

/// The same for a loop that reads memory from end to end, given where it is. This fetches the next 16 KiB, a line from
/// each of its four pages in turn. The hardware follows each page as a stream of its own, and on a Xeon four streams
/// read 40% faster than one.
template <std::size_t Bytes>
PRIMLET_INLINE void prefetch_four_streams(std::uintptr_t address) {
    constexpr std::uintptr_t window = 16384;
    constexpr std::uintptr_t lines = Bytes < cache_line ? 1 : Bytes / cache_line;
    static_assert(lines <= 4);
    const std::uintptr_t page = address / cache_line & 3 & -lines;
    const std::uintptr_t first = (address & -window) + window + page * 4096 + address % window / 4;
    PRIMLET_UNROLL
    for (std::uintptr_t line = 0; line < lines; ++line)
        prefetch_to_l2(first + line * 4096);
}

PRIMLET_INLINE std::uintptr_t address_of(const void* pointer) { return reinterpret_cast<std::uintptr_t>(pointer); }

} // namespace primlet::cpu::PRIMLET_TIER

namespace primlet::cpu {
using namespace PRIMLET_TIER; // Each primitive has a namespace for the tier within its own, and reaches these from
                              // there.
}
