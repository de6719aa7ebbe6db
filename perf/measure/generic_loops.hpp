// What each architecture's limit_loops.cpp builds its loops from. Those files are compiled with contraction on, so
// that a * b + c is one instruction where the target has one.
#pragma once

#include "measure/limit_loops.hpp"

namespace primlet::perf {

using floats4 [[gnu::vector_size(16)]] = float;

/// Enough independent sums to hide the latency of two multipliers.
constexpr int chains = 12;

/// Opaque to the optimiser, so that the loops stay.
inline volatile float source = 0.5F;
inline thread_local volatile float sink;

template <class Vector>
[[gnu::always_inline]] inline void multiply_add(std::int64_t steps) {
    const Vector half = Vector{} + source;
    Vector sums[chains];
    for (Vector& sum : sums)
        sum = Vector{} + source;
    for (std::int64_t step = 0; step < steps; ++step)
#pragma GCC unroll 12
        for (Vector& sum : sums)
            sum = sum * half + half;
    for (const Vector& sum : sums)
        sink = sum[0] + sum[sizeof(Vector) / sizeof(float) - 1];
}

/// Four streams at once keep more misses in flight than one does.
template <class Vector>
[[gnu::always_inline]] inline void read(const std::byte* aligned, std::size_t bytes) {
    const auto* const vectors = reinterpret_cast<const volatile Vector*>(aligned);
    const std::size_t quarter = bytes / sizeof(Vector) / 4;
    for (std::size_t index = 0; index < quarter; ++index)
#pragma GCC unroll 4
        for (std::size_t stream = 0; stream < 4; ++stream) [[maybe_unused]]
            const Vector loaded = vectors[stream * quarter + index];
}

/// Calls visit(offset) for each cache line, in four streams that are prefetched.
template <class Visit>
void for_each_line(const std::byte* aligned, std::size_t bytes, Visit visit) {
    constexpr std::size_t distance = 2048;
    const std::size_t quarter = bytes / 256 * 64;
    for (std::size_t offset = 0; offset < quarter; offset += 64)
#pragma GCC unroll 4
        for (std::size_t stream = 0; stream < 4; ++stream) {
            const std::size_t line = stream * quarter + offset;
            __builtin_prefetch(aligned + (offset + distance < quarter ? line + distance : line), 0, 2);
            visit(line);
        }
}

} // namespace primlet::perf
