#pragma once

#include "gpu/map/arguments.hpp"

namespace primlet::gpu {

/// dst = f(x), f(x, y), or f(x) * y if there is a y and f takes none.
void launch_eltwise(native_stream queue, const map_launch& planned, const primlet_post_op& function);

} // namespace primlet::gpu
