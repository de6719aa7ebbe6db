// Elementwise functions that the API does not name. Kernels include this.
#pragma once

#include <primlet/primlet.h>

namespace primlet::core {

/// The step that applies dst's scale. No post-op has this number.
constexpr primlet_function divide_function = -1;

} // namespace primlet::core
