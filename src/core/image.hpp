// A tensor of shape [N, C, spatial...], as the primitives for images address it.
#pragma once

#include "core/tensor.hpp"

namespace primlet::core {

/// Depth, height and width. An image with fewer spatial axes has leading ones of size 1.
constexpr int spatial_axes = 3;

template <class T>
using for_each_axis = std::array<T, spatial_axes>;

/// Strides count elements, and are 0 along any axis that is broadcast or has size 1.
struct image {
    std::byte* data;
    data_type type;
    std::int64_t batch_stride;
    std::int64_t channel_stride;
    for_each_axis<std::int64_t> strides;
};

/// The sizes that follow N and C in a shape.
inline for_each_axis<std::int64_t> spatial_sizes(const dims& shape) {
    for_each_axis<std::int64_t> sizes{1, 1, 1};
    std::copy_backward(shape.begin() + 2, shape.end(), sizes.end());
    return sizes;
}

/// A tensor that broadcasts to an image of this rank.
inline image image_of(const tensor& view, int rank) {
    image result{view.data, view.type, view.broadcast_stride(rank, 0), view.broadcast_stride(rank, 1), {}};
    for (int axis = 2; axis < rank; ++axis)
        result.strides[axis - rank + spatial_axes] = view.broadcast_stride(rank, axis);
    return result;
}

} // namespace primlet::core
