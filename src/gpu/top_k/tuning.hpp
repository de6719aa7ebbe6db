// The tuning values in top_k's plan. They are estimates for an H100, and no others were timed.
#pragma once

#include <cstdint>

namespace primlet::gpu::top_k_tuning {

/// A round for each result suits rows of up to this length if k is small, and the shortest rows for any k.
constexpr std::int64_t longest_in_rounds = 1024;
constexpr std::int64_t most_rounds = 16;
constexpr std::int64_t always_in_rounds = 64;

/// Beyond this k a tile's bound would let most of it through, so smaller tiles are sorted whole.
constexpr std::int64_t largest_bounded_k = 192;
constexpr int sorted_tile = 1024;

/// For such a k, a row beyond this length and beyond twice k is narrowed down to its best k first.
constexpr std::int64_t longest_sorted_row = 4096;

/// The blocks that narrow rows. Each reads the counts of all the parts of its row, so those are limited.
constexpr int parts_per_unit = 3;
constexpr std::int64_t most_parts = 256;

/// Merging more lists at once saves launches, but each entry then takes more threads. A merge takes at least
/// least_merged_lists, and more while it has at most so many threads for each unit.
constexpr int least_merged_lists = 4;
constexpr int merge_threads_per_unit = 4096;

/// Rows go in batches whose lists take at most this much scratch, unless one row needs more.
constexpr std::int64_t batch_bytes = 32 << 20;

} // namespace primlet::gpu::top_k_tuning
