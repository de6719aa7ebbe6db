// The scales that cover given ranges. They have the CPU's bits.
#pragma once

#include "core/code_extent.hpp"
#include "gpu/device/formats.hpp"

namespace primlet::gpu {

/// Returns a value that `type` stores exactly, so that the codes fit the stored scale.
PRIMLET_DEVICE float covering_scale(float half_range, core::code_extent codes, primlet_type type) {
    float scale = half_range / codes.aim;
    with_narrow_format(type, [&](auto format) {
        using stored = stored_of<decltype(format)>;
        using word = word_of<sizeof(stored)>;
        const stored nearest = format.encode(scale);
        scale = format.decode(nearest);
        if (scale * codes.reach < half_range || scale == 0)
            scale = format.decode(bits_as<stored>(static_cast<word>(bits_as<word>(nearest) + 1)));
    });
    return half_range == 0 ? 1 : scale;
}

} // namespace primlet::gpu
