// Cuts tensors of one shape into boxes. See core/box_extents.hpp.
#pragma once

#include "core/arithmetic.hpp"
#include "core/box_extents.hpp"

namespace primlet::cpu {

template <std::size_t Tensors>
class box_grid {
public:
    using offsets = std::array<std::int64_t, Tensors>;

    struct box {
        offsets corner;
        core::per_axis<std::int64_t> sizes; ///< Less than the extents at an edge.

        /// The size along an axis that the caller goes along by itself. for_each then leaves that axis out.
        std::int64_t take(int axis) { return std::exchange(sizes[axis], 1); }
    };

    box_grid(const core::shared_axes<Tensors>& axes, const core::per_axis<std::int64_t>& extents)
        : axes_(axes), extents_(extents) {
        for (int axis = 0; axis < axes.size(); ++axis) {
            counts_[axis] = core::ceil_div(axes[axis].size, extents[axis]);
            boxes_ *= counts_[axis];
        }
    }

    [[nodiscard]] std::int64_t boxes() const { return boxes_; }
    [[nodiscard]] std::int64_t extent(int axis) const { return extents_[axis]; }

    /// 0 for an axis beyond the last, which has one element.
    [[nodiscard]] std::int64_t stride(int axis, std::size_t tensor) const {
        return axis < axes_.size() ? axes_[axis].strides[tensor] : 0;
    }

    [[nodiscard]] box at(std::int64_t index) const {
        box found{{}, extents_};
        for (int axis = axes_.size() - 1; index > 0; --axis) {
            const std::int64_t carry = index < counts_[axis] ? 0 : index / counts_[axis];
            const std::int64_t start = (std::exchange(index, carry) - carry * counts_[axis]) * extents_[axis];
            found.sizes[axis] = std::min(found.sizes[axis], axes_[axis].size - start);
            move_on(found.corner, axis, start);
        }
        return found;
    }

    /// Calls visit(offsets) for each position in a box.
    template <class Visit>
    void for_each(const box& part, Visit visit) const {
        offsets place = part.corner;
        core::per_axis<std::int64_t> index{};
        for (;;) {
            visit(std::as_const(place));
            int axis = axes_.size() - 1;
            for (; axis >= 0 && index[axis] == part.sizes[axis] - 1; --axis)
                move_on(place, axis, -std::exchange(index[axis], 0));
            if (axis < 0)
                return;
            ++index[axis];
            move_on(place, axis, 1);
        }
    }

private:
    void move_on(offsets& place, int axis, std::int64_t steps) const {
        for (std::size_t tensor = 0; tensor < Tensors; ++tensor)
            place[tensor] += steps * axes_[axis].strides[tensor];
    }

    core::shared_axes<Tensors> axes_;
    core::per_axis<std::int64_t> extents_;
    core::per_axis<std::int64_t> counts_{};
    std::int64_t boxes_ = 1;
};

} // namespace primlet::cpu
