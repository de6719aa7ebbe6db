// The values in reduction's plan that were chosen by timing an H100. Those that kernels need are in launch.hpp.
#pragma once

#include <cstdint>

namespace primlet::gpu::reduction_tuning {

/// At least so many threads share a row that has two packs for each, so that a load covers whole sectors.
constexpr int least_row_members = 2;

/// Rows of up to so many packs go through shared memory.
constexpr int most_staged_packs = 2;

/// Several waves of blocks even out the end of a long row.
constexpr int row_waves = 4;

/// A second launch is not worth it for so few batches in each thread.
constexpr int least_chain = 4;

/// The most batches that a thread adds up, along a row and down a column.
constexpr int longest_row_chain = 16;
constexpr int longest_column_chain = 32;

/// Wide tiles of columns read best, but narrow ones make more blocks. They narrow to this many packs, until each unit
/// has so many blocks.
constexpr int narrowest_tile = 2;
constexpr int least_blocks_per_unit = 2;

/// A wave that is a little short ends sooner than one that spills into another.
constexpr std::int64_t nearly_full(std::int64_t wave) { return wave * 31 / 32; }

} // namespace primlet::gpu::reduction_tuning
