#pragma once

#include "core/arithmetic.hpp"
#include "gpu/machine.hpp"

namespace primlet::gpu {

/// Square tiles, one for each block. Large ones move whole cache lines of both copies, but a small matrix has too few
/// of them for the device's units.
struct cast_plan {
    cast_plan(std::int64_t rows, std::int64_t columns, bool aligned, bool adapts, const machine& device)
        : side(aligned ? 128 : 64) {
        const auto tiles = [&] { return core::ceil_div(rows, side) * core::ceil_div(columns, side); };
        // A unit should hold two of the largest, so that one loads while the other stores.
        while (adapts && side > 32 && tiles() < std::int64_t{side / 64} * device.units)
            side /= 2;
        blocks = tiles();
    }

    int side;
    std::int64_t blocks;
};

} // namespace primlet::gpu
