// One launch of an elementwise map: dst = f(x) or f(x, y), for f32, bf16 and f16 with any strides.
#pragma once

#include "gpu/arguments.hpp"

namespace primlet::gpu {

/// Divides a number n below 2^31 without a division: n / value = (2n * multiplier) >> (32 + shift).
struct constant_divisor {
    std::uint32_t value;
    std::uint32_t multiplier;
    int shift;
};

/// Positions count packs, in the axes' order. Positions and offsets have 32 bits, because a map of single elements
/// would otherwise spend more time on its addresses than memory takes.
struct map_args {
    enum role : std::uint8_t { x, y, dst, roles };

    struct axis {
        constant_divisor size;
        std::int32_t strides[roles];
    };

    typed_pointer tensors[roles]; ///< The data of y is null if there is none.
    bool repeats[dst];            ///< Whether one element stands for a whole pack.
    int early_blocks[dst];        ///< So many blocks prefetch each input while the kernel ahead of them ends.
    int packs;
    int rank;
    axis axes[PRIMLET_MAX_RANK]; ///< Innermost first.
};

struct map_shape {
    int pack;         ///< The elements that move together.
    int turns;        ///< The packs that a thread takes.
    int least_blocks; ///< That a unit must hold, which limits a thread's registers.

    bool operator==(const map_shape&) const = default;
};

struct map_launch {
    map_args args;
    map_shape shape;
    int blocks;
};

} // namespace primlet::gpu
