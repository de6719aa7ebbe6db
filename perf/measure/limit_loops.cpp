// Compiled with contraction on, so that a * b + c is one instruction where the target has one.
#include "measure/limit_loops.hpp"

namespace primlet::perf {
namespace {

using floats4 [[gnu::vector_size(16)]] = float;
using floats8 [[gnu::vector_size(32)]] = float;
using floats16 [[gnu::vector_size(64)]] = float;

/// Enough independent sums to hide the latency of two multipliers.
constexpr int chains = 12;

/// Opaque to the optimiser, so that the loops stay.
volatile float source = 0.5F;
thread_local volatile float sink;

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

#ifdef __x86_64__
[[gnu::target("avx2,fma")]] void multiply_add_avx2(std::int64_t steps) { multiply_add<floats8>(steps); }
[[gnu::target("avx512f")]] void multiply_add_avx512(std::int64_t steps) { multiply_add<floats16>(steps); }
[[gnu::target("avx2")]] void read_avx2(const std::byte* from, std::size_t bytes) { read<floats8>(from, bytes); }
[[gnu::target("avx512f")]] void read_avx512(const std::byte* from, std::size_t bytes) { read<floats16>(from, bytes); }
#endif

} // namespace

limit_loops limit_loops_for([[maybe_unused]] const std::string& isa) {
#ifdef __x86_64__
    if (isa.starts_with("avx512"))
        return {2.0 * chains * 16, multiply_add_avx512, read_avx512};
    if (isa == "avx2")
        return {2.0 * chains * 8, multiply_add_avx2, read_avx2};
#endif
    return {2.0 * chains * 4, multiply_add<floats4>, read<floats4>};
}

} // namespace primlet::perf
