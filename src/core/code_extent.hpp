// How every backend fits a range of values to the codes that quantise it.
#pragma once

#include "core/fp8.hpp"

namespace primlet::core {

/// Where the end of a range lands among the codes, counted from their middle.
struct code_extent {
    float aim;

    /// A scale that was rounded down clips the largest elements. Within this reach, they are off by at most one
    /// quantisation step.
    float reach;
};

/// Of integers of so many bits. Rounding a zero point may move the codes by half a step, which leaves less to spare.
constexpr code_extent integer_extent(int bits, bool has_zero_point) {
    const float aim = static_cast<float>((1 << bits) - 1) / 2;
    return {aim, aim + (has_zero_point ? 0.25F : 0.5F)};
}

/// Of s8 or an FP8 type, without a zero point.
constexpr code_extent symmetric_extent(primlet_type codes) {
    if (codes == PRIMLET_S8)
        return integer_extent(8, false);
    const fp8_format format = fp8_format_of(codes);
    const int one = 1 << format.mantissa_bits;
    const int step = 1 << (format.largest / one - format.bias - format.mantissa_bits);
    const int largest = (one + format.largest % one) * step;
    return {static_cast<float>(largest), static_cast<float>(largest) + static_cast<float>(step) / 2};
}

} // namespace primlet::core
