// The one test for cache aliasing: rows whose stride is a multiple of a large power of two share a few cache sets.
// Kernels use it too, so it is always inlined and calls nothing.
#pragma once

#include <cstdint>

namespace primlet::cpu {

/// How many rows, this many bytes apart, can each keep a line in an 8-way cache of this size.
[[gnu::always_inline]] constexpr std::int64_t rows_cached(std::int64_t stride_bytes,
                                                          std::int64_t cache_bytes = 32 << 10) {
    constexpr std::int64_t line = 64;
    constexpr std::int64_t ways = 8;
    // A stride within 8 bytes of whole lines, such as that of 1,025 floats, drifts too slowly to reach other sets.
    const std::int64_t near_lines = (stride_bytes + 8) & -line;
    const std::int64_t stride = stride_bytes - near_lines <= 8 ? near_lines : stride_bytes;
    const std::int64_t period = stride & -stride;
    const std::int64_t rows = cache_bytes >> __builtin_ctzll(period > line ? period : line);
    return rows > ways ? rows : ways;
}

/// Whether so many rows push each other out of L1, although it has room for them.
[[gnu::always_inline]] constexpr bool rows_alias(std::int64_t rows, std::int64_t stride_bytes) {
    return rows > rows_cached(stride_bytes);
}

/// Pads a buffer's rows to an odd number of cache lines, so that they never alias. The result counts elements.
[[gnu::always_inline]] constexpr std::int64_t odd_line_pitch(std::int64_t elements,
                                                             std::int64_t element_bytes = sizeof(float)) {
    const std::int64_t line = 64 / element_bytes;
    return ((elements + line - 1) & -line) | line;
}

} // namespace primlet::cpu
