#pragma once

#include "core/arithmetic.hpp"
#include "gpu/machine.hpp"

namespace primlet::gpu {

/// Square tiles, one for each block. A side of 64 takes 16-byte accesses, and leaves registers for many blocks on a
/// unit; 128 measured a third slower. A matrix with too few of those for the units takes 32, and stores of 4 bytes.
struct cast_plan {
    cast_plan(std::int64_t rows, std::int64_t columns, bool adapts, const machine& device) {
        const auto tiles = [&] { return core::ceil_div(rows, side) * core::ceil_div(columns, side); };
        if (adapts && tiles() < device.units)
            side = 32;
        blocks = tiles();
    }

    int side = 64;
    std::int64_t blocks;
};

} // namespace primlet::gpu
