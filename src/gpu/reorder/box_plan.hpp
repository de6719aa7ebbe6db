// Chooses the boxes of gpu/reorder/boxes.hpp.
#pragma once

#include "core/arithmetic.hpp"
#include "core/box_extents.hpp"
#include "gpu/reorder/boxes.hpp"
#include "gpu/reorder/tuning.hpp"

namespace primlet::gpu {

/// Where a box lies in shared memory, which follows src.
inline core::per_axis<int> pitches_for(const core::shared_axes<2>& shared,
                                       const core::per_axis<std::int64_t>& extents) {
    const core::per_axis<int> order = core::memory_order(shared, 0);
    core::per_axis<int> pitches{};
    for (int index = 0, pitch = 1; index < shared.size(); ++index) {
        pitches[order[index]] = pitch;
        pitch *= static_cast<int>(extents[order[index]]);
        pitch |= pitch >= reorder_tuning::least_odd_pitch ? 1 : 0;
    }
    return pitches;
}

/// Those of equal boxes, with the least overlap.
inline core::per_axis<std::int64_t> even_extents(const core::shared_axes<2>& shared, int most_volume) {
    // Offsets within a box have 32 bits, even after it has stretched.
    core::per_axis<std::int64_t> extents = core::box_extents(shared, most_volume, INT32_MAX / PRIMLET_MAX_RANK / 2);
    const auto count_along = [&](int axis) { return core::ceil_div(shared[axis].size, extents[axis]); };
    const auto is_cut = [&](int axis) { return extents[axis] > 1 && extents[axis] < shared[axis].size; };
    const core::per_axis<int> order =
        core::axes_by(shared.size(), [&](int axis) { return std::pair{!is_cut(axis), count_along(axis)}; });

    // A little more than one or two boxes along an axis would leave each a quarter empty or more. They stretch along it
    // instead, and shrink along another.
    if (const int few = order[0], other = order[1]; shared.size() > 1 && is_cut(few) && is_cut(other))
        if (!reorder_tuning::fills_most_of(shared[few].size, count_along(few) * extents[few])) {
            const std::int64_t area = extents[few] * extents[other];
            extents[few] = core::ceil_div(shared[few].size, count_along(few) - 1);
            extents[other] = area / extents[few];
        }
    for (int axis = 0; axis < shared.size(); ++axis)
        extents[axis] = core::ceil_div(shared[axis].size, count_along(axis));
    return extents;
}

/// For tensors that are not empty.
inline boxes plan_boxes(const core::shared_axes<2>& shared, int most_volume, const machine& device) {
    const core::per_axis<std::int64_t> extents = even_extents(shared, most_volume);
    const auto count_along = [&](int axis) { return core::ceil_div(shared[axis].size, extents[axis]); };

    // Boxes that share cache lines come close together, so that the parts of a line meet in L2.
    const core::per_axis<int> numbering =
        core::axes_by(shared.size(), [&](int axis) { return std::pair{extents[axis] == 1, count_along(axis)}; });
    boxes all{.rank = shared.size(), .along = {}, .orders = {}, .volume = 1, .count = 1, .blocks = 1};
    for (int index = 0; index < shared.size(); ++index) {
        const int axis = numbering[index];
        all.along[index] = {count_along(axis), extents[axis], shared[axis].size - extents[axis], {}};
        std::ranges::copy(shared[axis].strides, all.along[index].strides);
        all.count *= count_along(axis);
        all.volume *= static_cast<int>(extents[axis]);
    }

    const core::per_axis<int> pitches = pitches_for(shared, extents);
    for (std::size_t tensor = 0; tensor < 2; ++tensor) {
        const core::per_axis<int> order = core::memory_order(shared, tensor);
        box_order& own = all.orders[tensor];
        for (int index = 0; index < shared.size(); ++index)
            if (const int axis = order[index]; extents[axis] > 1)
                own.along[own.rank++] = {
                    static_cast<int>(extents[axis]),
                    static_cast<std::uint32_t>(core::ceil_div(std::int64_t{1} << 32, extents[axis])),
                    static_cast<int>(shared[axis].strides[tensor]), pitches[axis]};
    }

    // Its registers let a unit hold half as many of these blocks as of small ones.
    const std::int64_t wave = std::max<std::int64_t>(device.resident_blocks(box_threads) / 2, 1);
    all.blocks = std::min(all.count, core::round_up(core::ceil_div(all.count, most_boxes_per_block), wave));
    return all;
}

/// Such as "blocks=264 box=4x146x7", in src's order.
inline std::string describe(const boxes& all) {
    std::string extents;
    for (int axis = all.orders[0].rank - 1; axis >= 0; --axis)
        extents += core::text(all.orders[0].along[axis].extent, axis > 0 ? "x" : "");
    return core::text("blocks=", all.blocks, " box=", extents.empty() ? "1" : extents);
}

} // namespace primlet::gpu
