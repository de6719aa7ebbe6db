#pragma once

#include <primlet/tensor.hpp>

namespace primlet {

/// real = scale * (stored - zero point) + offset. Each of the three is optional. They broadcast to the tensor, or
/// to its grid of groups: a scalar covers all of it, and a shape of [N] gives each column its own.
struct quantization {
    tensor_desc scales{};      ///< f32, bf16 or f16.
    tensor_desc zero_points{}; ///< s32, s8 or u8. A matmul also takes s4 and u4.
    dims groups{};             ///< How many elements along each axis share a value.
    tensor_desc offsets{};     ///< f32, bf16 or f16. Only the integer weights of a matmul have them.
};

struct quantization_args {
    const_view scales{};
    const_view zero_points{};
    const_view offsets{};
};

/// Where unpacking writes those.
struct quantization_outputs {
    mutable_view scales{};
    mutable_view zero_points{};
    mutable_view offsets{};
};

} // namespace primlet
