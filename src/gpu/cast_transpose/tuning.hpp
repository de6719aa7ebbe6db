// The values in cast_transpose's plan that were chosen by timing an H100. Those that kernels need are in launch.hpp.
#pragma once

#include <cstdint>

namespace primlet::gpu::cast_transpose_tuning {

/// The sides of square tiles. The usual one takes 16-byte accesses, and leaves registers for many blocks on a unit.
constexpr int usual_side = 64;

/// For a matrix with fewer usual tiles than the device has units. It takes stores of 4 bytes.
constexpr int small_side = 32;

/// It is a third slower on aligned lines. On others L2 is slow to take the parts of sectors at their ends, and this
/// side has half as many. It needs so many tiles for each unit.
constexpr int large_side = 128;
constexpr int least_large_tiles_per_unit = 2;

/// Large tiles may cover a quarter more than usual ones would.
constexpr bool are_full_enough(std::int64_t large_tiles, std::int64_t usual_tiles) {
    return 16 * large_tiles <= 5 * usual_tiles;
}

/// From this width on, a narrow tile's pitch spreads its columns over the banks.
constexpr int least_padded_width = 8;

} // namespace primlet::gpu::cast_transpose_tuning
