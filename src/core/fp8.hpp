// The four 8-bit floats. Each has a sign bit, and subnormals.
#pragma once

#include <primlet/primlet.h>

namespace primlet::core {

struct fp8_format {
    int mantissa_bits;
    int bias;
    int largest; ///< The code of the largest finite value. The next is infinity or NaN.
    bool has_infinity;
    bool has_negative_zero; ///< Otherwise its code is the only NaN.

    [[nodiscard, gnu::always_inline]] constexpr int nan() const { return has_negative_zero ? 0x7F : 0x80; }
};

[[gnu::always_inline]] constexpr fp8_format fp8_format_of(primlet_type type) {
    switch (type) {
    case PRIMLET_F8_E4M3: return {3, 7, 0x7E, false, true};
    case PRIMLET_F8_E5M2: return {2, 15, 0x7B, true, true};
    case PRIMLET_F8_E4M3_FNUZ: return {3, 8, 0x7F, false, false};
    default: return {2, 16, 0x7F, false, false};
    }
}

} // namespace primlet::core
