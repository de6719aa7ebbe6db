#pragma once

#include "core/arithmetic.hpp"
#include "gpu/cast_transpose/launch.hpp"
#include "gpu/cast_transpose/tuning.hpp"

#include <algorithm>
#include <utility>

namespace primlet::gpu {

/// Square tiles, one for each block.
struct cast_plan {
    cast_plan(std::int64_t rows, std::int64_t columns, bool adapts, const machine& device, bool aligned = true) {
        const auto tiles = [&](int each) { return core::ceil_div(rows, each) * core::ceil_div(columns, each); };
        using namespace cast_transpose_tuning;
        if (adapts && tiles(usual_side) < device.units)
            side = small_side;
        else if (!aligned && tiles(large_side) >= least_large_tiles_per_unit * device.units &&
                 are_full_enough(tiles(large_side), tiles(usual_side)))
            side = large_side;
        blocks = tiles(side);
    }

    int side = cast_transpose_tuning::usual_side;
    std::int64_t blocks;
};

/// For a matrix with a side under half of this one. Its tiles make up the area of a square along the other side.
inline narrow_tiles plan_narrow(std::int64_t rows, std::int64_t columns, int side) {
    const auto narrow = static_cast<int>(std::min(rows, columns));
    const bool takes_more =
        side == cast_transpose_tuning::usual_side && narrow > narrow_turns && narrow <= most_narrow_turns;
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
            width < cast_transpose_tuning::least_padded_width ? width : static_cast<int>(core::round_up(width, 4)) | 4,
            patch_for(width, height),
            patch_for(height, width),
            core::ceil_div(std::max(rows, columns), other),
            std::max(turns, narrow_turns)};
}

} // namespace primlet::gpu
