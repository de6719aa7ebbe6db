// What the elements of GGUF's block types stand for:
//     value = factor * scale * (code - zero point) - min_factor * min
// A group shares a scale and a min, and a whole block shares the two f16 factors. Only the K types have factors.
#pragma once

#include <primlet/primlet.h>

#include <cstdint>

namespace primlet::cpu::blocks {

constexpr int longest_block = 256;

struct format {
    int group;
    primlet_type scales; ///< The type of the scales, and of any mins.
    int zero_point = 0;
    bool has_factors = false;
    bool has_mins = false;
    const std::int8_t* table = nullptr; ///< Unless it is null, a code stands for its entry here.
};

constexpr std::int8_t iq4_nl_table[16]{-127, -104, -83, -65, -49, -35, -22, -10, 1, 13, 25, 38, 53, 69, 89, 113};

/// Twice each e2m1 value, which makes them integers. The scale is halved to match, and bf16 holds every such scale.
constexpr std::int8_t mxfp4_table[16]{0, 1, 2, 3, 4, 6, 8, 12, 0, -1, -2, -3, -4, -6, -8, -12};

/// By type, from PRIMLET_Q8_0 on. The codes of q8_0 are signed, and all others unsigned.
constexpr format formats[]{
    {32, PRIMLET_F16},
    {32, PRIMLET_F16, 8},
    {32, PRIMLET_F16, 16},
    {.group = 32, .scales = PRIMLET_U8, .has_factors = true, .has_mins = true},
    {.group = 32, .scales = PRIMLET_U8, .has_factors = true, .has_mins = true},
    {.group = 16, .scales = PRIMLET_S8, .zero_point = 32, .has_factors = true},
    {.group = 32, .scales = PRIMLET_F16, .table = iq4_nl_table},
    {.group = 32, .scales = PRIMLET_BF16, .table = mxfp4_table},
};

[[gnu::always_inline]] constexpr const format& format_of(primlet_type type) { return formats[type - PRIMLET_Q8_0]; }

} // namespace primlet::cpu::blocks
