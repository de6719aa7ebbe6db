// The largest command that is read. docs/perf.md states these.
#pragma once

#include <cstddef>

namespace primlet::perf::bounds {

constexpr std::size_t problem_bytes = 4096;
constexpr std::size_t token_bytes = std::size_t{1} << 20;
constexpr std::size_t file_bytes = std::size_t{32} << 20; ///< Of all batch files together, each counted once.
constexpr std::size_t files = 10'000;
constexpr std::size_t nesting = 64;

/// With each file counted as often as it is included.
constexpr std::size_t expanded_tokens = 1'000'000;
constexpr std::size_t expanded_bytes = std::size_t{64} << 20;

constexpr std::size_t combinations = 100'000; ///< For one problem.
constexpr std::size_t jobs = 2'000'000;

} // namespace primlet::perf::bounds
