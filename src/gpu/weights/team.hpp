// What the few-row kernel and its multipliers share.
#pragma once

#include "gpu/weights/elements.hpp"
#include "gpu/weights/launch.hpp"

namespace primlet::gpu {

using float_octet = pack<float, octet_length>;

/// A team multiplies a tile of one matrix by the block's rows. It takes K in steps, in turn with the teams of the
/// tile's other slices.
struct team_work {
    std::int64_t matrix;
    std::int64_t tile;
    int slice;
    int lines; ///< Of staged src.
    bool is_idle;
    bool is_first_reader; ///< Later blocks of rows find the same weights on their way to L2 already.
};

/// Each bf16 term of src after the first is scaled up by so much more, which keeps the last bits of a tiny value and
/// cannot overflow.
constexpr float second_term_scale = 0x1p7F;
constexpr float third_term_scale = 0x1p8F;

} // namespace primlet::gpu
