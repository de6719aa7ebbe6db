// The host's side of gpu/arguments.hpp.
#pragma once

#include "core/axes.hpp"
#include "core/tensor.hpp"
#include "gpu/arguments.hpp"

#include <bit>

namespace primlet::gpu {

template <std::size_t Tensors>
axes<Tensors> for_device(const core::shared_axes<Tensors>& shared) {
    axes<Tensors> result{.rank = std::max(shared.size(), 1), .sizes = {1}, .strides = {}};
    for (int axis = 0; axis < shared.size(); ++axis) {
        result.sizes[axis] = shared[axis].size;
        std::ranges::copy(shared[axis].strides, result.strides[axis]);
    }
    return result;
}

/// A tensor that is left out has null data.
inline typed_pointer pointer_to(const core::tensor* given) {
    return given != nullptr ? typed_pointer{given->data, given->type.id} : typed_pointer{};
}

/// Whether packs of `count` elements that start here can be moved whole.
inline bool is_aligned(const void* address, int element_bytes, int count) {
    return reinterpret_cast<std::uintptr_t>(address) % std::min(element_bytes * count, vector_bytes) == 0;
}

/// Whether a tensor's strides along the first `rank` axes are multiples of `count`.
template <int Tensors>
bool steps_by(int count, const axes<Tensors>& shared, int tensor, int rank = PRIMLET_MAX_RANK) {
    for (int axis = 0; axis < std::min(rank, shared.rank); ++axis)
        if (shared.strides[axis][tensor] % count != 0)
            return false;
    return true;
}

/// Whether a tensor's elements, in the axes' order, fall into dense packs that start at multiples of `count`. The last
/// pack may be short.
template <int Tensors>
bool runs_in_packs(int count, const axes<Tensors>& shared, int tensor) {
    const int inner = shared.rank - 1;
    return shared.strides[inner][tensor] == 1 && (inner == 0 || shared.sizes[inner] % count == 0) &&
           steps_by(count, shared, tensor, inner);
}

/// The least power of two that is at least `value`, up to `most`.
inline int power_of_two_for(std::int64_t value, int most) {
    return static_cast<int>(std::bit_ceil(static_cast<unsigned>(std::clamp<std::int64_t>(value, 1, most))));
}

} // namespace primlet::gpu
