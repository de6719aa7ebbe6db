// The one test for cache aliasing: rows whose stride is a multiple of a large power of two share a few cache sets.
#pragma once

#include <algorithm>
#include <cstdint>

namespace primlet::cpu {

/// How many rows, this many bytes apart, can each keep a line in an 8-way cache of this size.
constexpr std::int64_t rows_cached(std::int64_t stride_bytes, std::int64_t cache_bytes = 32 << 10) {
    constexpr std::int64_t line = 64;
    constexpr std::int64_t ways = 8;
    return std::max(cache_bytes / std::max(stride_bytes & -stride_bytes, line), ways);
}

/// Whether so many rows push each other out of L1, although it has room for them.
constexpr bool rows_alias(std::int64_t rows, std::int64_t stride_bytes) { return rows > rows_cached(stride_bytes); }

} // namespace primlet::cpu
