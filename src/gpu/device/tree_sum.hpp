// Sums as a balanced binary tree, padded with zeros. The result is then the same however the leaves are shared between
// threads, lanes and sets of lanes, which lets a plan choose that by the number of rows and by the layout.
#pragma once

#include "gpu/device/group.hpp"

namespace primlet::gpu {

/// Of leaf(first) and the next. `Count` is a power of two.
template <int Count, class Leaf>
PRIMLET_DEVICE auto tree_sum(Leaf leaf, int first = 0) {
    if constexpr (Count == 1)
        return leaf(first);
    else
        return tree_sum<Count / 2>(leaf, first) + tree_sum<Count / 2>(leaf, first + Count / 2);
}

/// Of a value from each member of a group. Every thread of the block must take part, and a group that spans several
/// sets of lanes must span the block. Its `across` is 1 unless it `MayLieAcross`.
template <bool MayLieAcross, class T>
PRIMLET_DEVICE T tree_sum_in(const grouping& shape, T value) {
    const int across = MayLieAcross ? shape.across : 1;
    const int span = shape.members * across;
    for_each_of<6>([&](int level) {
        if (const int distance = 1 << level; distance >= across && distance < smaller(span, lane_count()))
            value = value + exchange(value, distance);
    });

    // Each round adds four subtrees. The first set of lanes in a subtree leaves its sum for the others.
    PRIMLET_SHARED T subtrees[MayLieAcross ? 1024 : 32];
    const auto thread = static_cast<unsigned>(thread_index());
    const auto place_of = [&](unsigned first) { return first / 32 * across + (thread & (across - 1)); };
    PRIMLET_NO_UNROLL
    for (int width = lane_count(); width < span; width *= 4) {
        if (static_cast<int>(thread & (width - 1)) < across)
            subtrees[place_of(thread & -width)] = value;
        barrier();
        value = tree_sum<4>([&](int subtree) {
            const int first = static_cast<int>(thread & -4 * width) + subtree * width;
            const T found = subtrees[place_of(first < span ? first : 0)]; // A load that always happens costs less.
            return first < span ? found : T{};
        });
        barrier();
    }
    return value;
}

} // namespace primlet::gpu
