// The values in reorder's plan that were chosen by timing an H100. Those that kernels need are in launch.hpp.
#pragma once

#include <cstdint>

namespace primlet::gpu::reorder_tuning {

/// A transposing tile has at most so many rows, which makes it square.
constexpr int most_transposed_rows = 64;

/// Tiles lose to boxes if their packs are small: if an element of src and one of dst have fewer bytes than this.
constexpr int least_tiled_bytes = 3;
constexpr int least_transposed_bytes = 8;

/// From this pitch on, a box's pitches in shared memory are odd, which spreads dst's runs over the banks.
constexpr int least_odd_pitch = 8;

/// Tiles or boxes that are over a quarter empty are worth avoiding.
constexpr bool fills_most_of(std::int64_t used, std::int64_t room) { return 4 * used >= 3 * room; }

/// Tiles of bytes beat boxes until they are half empty.
constexpr bool fills_byte_tiles(std::int64_t used, std::int64_t room) { return 2 * used > room; }

} // namespace primlet::gpu::reorder_tuning
