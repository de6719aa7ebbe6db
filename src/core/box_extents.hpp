// A box reaches along as many axes as it takes to give each of several tensors a long run of memory. It is the tile for
// tensors whose inner axes are short.
#pragma once

#include "core/axes.hpp"

#include <numeric>
#include <utility>

namespace primlet::core {

template <class T>
using per_axis = std::array<T, PRIMLET_MAX_RANK>;

/// The numbers of `count` axes, by rising key. Among equals, the innermost comes first.
template <class Key>
per_axis<int> axes_by(int count, Key key) {
    per_axis<int> sorted{};
    for (int axis = 0; axis < count; ++axis)
        sorted[axis] = count - 1 - axis;
    insertion_sort(sorted.begin(), sorted.begin() + count, key);
    return sorted;
}

/// Innermost first. An axis along which the tensor repeats goes last.
template <std::size_t Tensors>
per_axis<int> memory_order(const shared_axes<Tensors>& axes, std::size_t tensor) {
    return axes_by(axes.size(), [&](int axis) { return axes[axis].outwardness(tensor); });
}

/// Doubles the shortest run until the box is full. A tensor that repeats is the smaller one, and has no say. Along each
/// axis, the box spans no more than `farthest` elements of any tensor.
template <std::size_t Tensors>
per_axis<std::int64_t> box_extents(const shared_axes<Tensors>& axes, std::int64_t most_volume,
                                   std::int64_t farthest = INT64_MAX) {
    const auto volume_of = [](const per_axis<std::int64_t>& box) {
        return std::reduce(box.begin(), box.end(), std::int64_t{1}, std::multiplies{});
    };
    per_axis<std::int64_t> extents;
    extents.fill(1);
    per_axis<std::int64_t> longest = extents;
    std::array<bool, Tensors> repeats{};
    for (int axis = 0; axis < axes.size(); ++axis) {
        longest[axis] = std::min(axes[axis].size, most_volume);
        for (std::size_t tensor = 0; tensor < Tensors; ++tensor) {
            const std::int64_t stride = std::abs(axes[axis].strides[tensor]);
            repeats[tensor] |= stride == 0;
            if ((longest[axis] - 1) * stride > farthest)
                longest[axis] = farthest / stride + 1;
        }
    }
    if (volume_of(longest) <= most_volume)
        return longest;

    fixed_vector<per_axis<int>, Tensors> orders;
    for (std::size_t tensor = 0; tensor < Tensors; ++tensor)
        if (!repeats[tensor])
            orders.push_back(memory_order(axes, tensor));
    for (;;) {
        std::pair shortest{INT64_MAX, 0}; // A run, and the axis at which it ends.
        for (const per_axis<int>& order : orders) {
            int index = 0;
            std::int64_t run = extents[order[0]];
            while (extents[order[index]] == longest[order[index]])
                run *= extents[order[++index]];
            shortest = run < shortest.first ? std::pair{run, order[index]} : shortest;
        }
        const int axis = shortest.second;
        const std::int64_t before = std::exchange(extents[axis], 1);
        extents[axis] = std::min({2 * before, longest[axis], most_volume / volume_of(extents)});
        if (extents[axis] == before)
            return extents;
    }
}

} // namespace primlet::core
