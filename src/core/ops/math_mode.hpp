// The option that matmul, attention and convolution share.
#pragma once

#include "core/operation.hpp"

namespace primlet::core {

inline primlet_math take_math(request& wanted) {
    return static_cast<primlet_math>(
        wanted.take_integer(PRIMLET_OPTION_MATH, PRIMLET_MATH_STRICT, PRIMLET_MATH_STRICT, PRIMLET_MATH_BF16));
}

} // namespace primlet::core
