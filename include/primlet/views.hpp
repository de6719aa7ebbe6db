// Views of parts of a view, or of the same elements under other axes. None copies or allocates. An axis counts from
// the end if it is negative.
#pragma once

#include <primlet/tensor.hpp>

namespace primlet {

template <class T>
concept any_view = std::derived_from<T, const_view>;

namespace detail {

inline std::size_t axis_of(const const_view& tensor, int axis, const char* function) {
    const int rank = tensor.raw().desc.rank;
    if (axis < -rank || axis >= rank)
        throw error(status::invalid_argument, std::string(function) + ": axis is " + std::to_string(axis) +
                                                  ", expected one of a view of rank " + std::to_string(rank));
    return static_cast<std::size_t>(axis < 0 ? axis + rank : axis);
}

/// `values` with the one at `axis` replaced by any number of others.
inline dims replaced(const dims& values, std::size_t axis, const dims& others) {
    dims result;
    for (std::size_t index = 0; index < values.size(); ++index)
        for (const std::int64_t value : index == axis ? others : dims{values[index]})
            result.push_back(value);
    return result;
}

} // namespace detail

/// `count` places along an axis, from `first` on.
template <any_view View>
View slice(const View& tensor, int axis, std::int64_t first, std::int64_t count) {
    const std::size_t along = detail::axis_of(tensor, axis, "slice");
    dims shape = tensor.shape();
    if (first < 0 || count < 0 || first > shape[along] || count > shape[along] - first)
        throw error(status::invalid_argument, "slice: got " + std::to_string(count) + " places from " +
                                                  std::to_string(first) + ", expected a part of " +
                                                  std::to_string(shape[along]));
    shape[along] = count;
    const bool is_empty = std::ranges::find(shape, 0) != shape.end();
    const std::int64_t offset = is_empty ? 0 : first * tensor.strides()[along];
    const int block = block_elements(tensor.type());
    if (block != 0 && offset % block != 0)
        throw error(status::invalid_argument,
                    "slice: it starts inside a block, expected an offset that is a multiple of " +
                        std::to_string(block));
    const std::int64_t bits =
        block != 0 ? offset / block * block_bytes(tensor.type()) * 8 : offset * bits_of(tensor.type());
    if (bits % 8 != 0)
        throw error(status::invalid_argument, "slice: it starts inside a byte, expected an even offset in 4-bit types");
    return {static_cast<char*>(tensor.raw().data) + bits / 8, {tensor.type(), shape}, tensor.strides()};
}

/// One place along an axis, without that axis.
template <any_view View>
View pick(const View& tensor, int axis, std::int64_t index) {
    const std::size_t along = detail::axis_of(tensor, axis, "pick");
    return {slice(tensor, axis, index, 1).raw().data,
            {tensor.type(), detail::replaced(tensor.shape(), along, {})},
            detail::replaced(tensor.strides(), along, {})};
}

template <any_view View>
View swap_axes(const View& tensor, int axis, int other_axis) {
    const std::size_t one = detail::axis_of(tensor, axis, "swap_axes");
    const std::size_t other = detail::axis_of(tensor, other_axis, "swap_axes");
    dims shape = tensor.shape();
    dims strides = tensor.strides();
    std::swap(shape[one], shape[other]);
    std::swap(strides[one], strides[other]);
    return {tensor.raw().data, {tensor.type(), shape}, strides};
}

/// An axis of size n as two, of `parts` and of n / parts.
template <any_view View>
View split_axis(const View& tensor, int axis, std::int64_t parts) {
    const std::size_t along = detail::axis_of(tensor, axis, "split_axis");
    const std::int64_t size = tensor.shape()[along];
    const std::int64_t stride = tensor.strides()[along];
    if (parts < 1 || size % parts != 0)
        throw error(status::invalid_argument, "split_axis: got " + std::to_string(parts) +
                                                  " parts, expected a number that divides " + std::to_string(size));
    return {tensor.raw().data,
            {tensor.type(), detail::replaced(tensor.shape(), along, {parts, size / parts})},
            detail::replaced(tensor.strides(), along, {stride * (size / parts), stride})};
}

} // namespace primlet
