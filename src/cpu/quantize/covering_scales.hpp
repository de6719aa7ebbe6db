// The scales that cover given ranges, in the type that stores them.
#pragma once

#include "core/code_extent.hpp"
#include "core/types.hpp"

#include <algorithm>
#include <cmath>
#include <span>

namespace primlet::cpu::quantize {

/// The next larger value of this float type. `value` is not negative, and the type holds it exactly.
inline float next_above(float value, core::data_type type) {
    const int fraction_bits = type == PRIMLET_F16 ? 10 : type == PRIMLET_BF16 ? 7 : 23;
    const int least_exponent = type == PRIMLET_F16 ? -14 : -126;
    return value + std::ldexp(1.0F, std::max(std::ilogb(value), least_exponent) - fraction_bits);
}

/// Sets a scale for each half range. keep() must store the scales as `type` and read them back, so that the codes fit
/// the stored values.
template <class Keep>
void set_covering_scales(std::span<const float> half_ranges, core::code_extent codes, core::data_type type,
                         float* scales, Keep keep) {
    for (std::size_t index = 0; index < half_ranges.size(); ++index)
        scales[index] = half_ranges[index] / codes.aim;
    keep();
    bool has_changed = false;
    for (std::size_t index = 0; index < half_ranges.size(); ++index)
        if (float& scale = scales[index]; scale * codes.reach < half_ranges[index] || scale == 0) [[unlikely]] {
            scale = half_ranges[index] == 0 ? 1 : next_above(scale, type);
            has_changed = true;
        }
    if (has_changed)
        keep();
}

} // namespace primlet::cpu::quantize
