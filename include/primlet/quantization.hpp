#pragma once

#include <primlet/tensor.hpp>

namespace primlet {

/// real = scale * (stored - zero point). Scales and zero points are each optional. They broadcast to the tensor, or
/// to its grid of groups: a scalar covers all of it, and a shape of [N] gives each column its own.
struct quantization {
    tensor_desc scales{};      ///< f32, bf16 or f16.
    tensor_desc zero_points{}; ///< s32, s8 or u8. A matmul also takes s4 and u4.
    dims groups{};             ///< How many elements along each axis share a value.
};

struct quantization_args {
    const_view scales{};
    const_view zero_points{};
};

} // namespace primlet
