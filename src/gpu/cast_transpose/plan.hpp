#pragma once

#include "core/arithmetic.hpp"
#include "gpu/cast_transpose/launch.hpp"

#include <algorithm>
#include <utility>

namespace primlet::gpu {

/// Square tiles, one for each block. A side of 64 takes 16-byte accesses, and leaves registers for many blocks on a
/// unit; 128 measured a third slower. A matrix with too few of those for the units takes 32, and stores of 4 bytes.
/// Where lines are not aligned, L2 is slow to take the parts of sectors at their ends, and a side of 128 has half as
/// many.
struct cast_plan {
    cast_plan(std::int64_t rows, std::int64_t columns, bool adapts, const machine& device, bool aligned = true) {
        const auto tiles = [&](int each) { return core::ceil_div(rows, each) * core::ceil_div(columns, each); };
        if (adapts && tiles(64) < device.units)
            side = 32;
        else if (!aligned && tiles(128) >= 2 * device.units && 16 * tiles(128) <= 5 * tiles(64)) // Not too empty.
            side = 128;
        blocks = tiles(side);
    }

    int side = 64;
    std::int64_t blocks;
};

/// For a matrix with a side under half of this one. Its tiles make up the area of a square along the other side.
inline narrow_tiles plan_narrow(std::int64_t rows, std::int64_t columns, int side) {
    const auto narrow = static_cast<int>(std::min(rows, columns));
    const bool takes_more = side == 64 && narrow > narrow_turns && narrow <= most_narrow_turns;
    const int turns = takes_more ? most_narrow_turns : side * side / narrow_threads;
    const int lines = turns * (narrow_threads / narrow);
    const int longest = narrow < std::min(turns, narrow_turns)
                            ? lines
                            : std::min<int>(lines, narrow_threads / core::ceil_div(narrow, turns));
    const auto other = static_cast<int>(std::min<std::int64_t>(std::max(rows, columns), longest));
    const auto patch_for = [&](int along, int across) {
        const bool moves_along = core::ceil_div(across, turns) * along > narrow_threads;
        return cast_patch{small_divisor::of(moves_along ? narrow_threads / across : along),
                          small_divisor::of(moves_along ? across : narrow_threads / along), moves_along};
    };
    const auto [height, width] = rows < columns ? std::pair{narrow, other} : std::pair{other, narrow};
    return {height,
            width,
            width < 8 ? width : static_cast<int>(core::round_up(width, 4)) | 4, // A column spreads over the banks.
            patch_for(width, height),
            patch_for(height, width),
            core::ceil_div(std::max(rows, columns), other),
            std::max(turns, narrow_turns)};
}

} // namespace primlet::gpu
