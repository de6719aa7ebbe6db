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
        core::per_axis<std::int64_t> sizes; ///< At an edge, these are less than the extents.

        /// Returns the size along an axis that the caller loops over by itself. for_each then leaves that axis out.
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

    /// The stride is 0 for an axis beyond the last, which has one element.
    [[nodiscard]] std::int64_t stride(int axis, std::size_t tensor) const {
        return axis < axes_.size() ? axes_[axis].strides[tensor] : 0;
    }

    [[nodiscard]] box at(std::int64_t index) const {
        box found{{}, extents_};
        for (int axis = axes_.size() - 1; index > 0; --axis) {
            const std::int64_t carry = index < counts_[axis] ? 0 : index / counts_[axis];
            const std::int64_t start = (std::exchange(index, carry) - carry * counts_[axis]) * extents_[axis];
            found.sizes[axis] = std::min(found.sizes[axis], axes_[axis].size - start);
            advance(found.corner, axis, start);
        }
        return found;
    }

    /// Calls visit(offsets) for each position in a box.
    template <class Visit>
    void for_each(const box& part, Visit visit) const {
        offsets position = part.corner;
        core::per_axis<std::int64_t> index{};
        for (;;) {
            visit(std::as_const(position));
            int axis = axes_.size() - 1;
            for (; axis >= 0 && index[axis] == part.sizes[axis] - 1; --axis)
                advance(position, axis, -std::exchange(index[axis], 0));
            if (axis < 0)
                return;
            ++index[axis];
            advance(position, axis, 1);
        }
    }

private:
    void advance(offsets& position, int axis, std::int64_t count) const {
        for (std::size_t tensor = 0; tensor < Tensors; ++tensor)
            position[tensor] += count * axes_[axis].strides[tensor];
    }

    core::shared_axes<Tensors> axes_;
    core::per_axis<std::int64_t> extents_;
    core::per_axis<std::int64_t> counts_{};
    std::int64_t boxes_ = 1;
};

} // namespace primlet::cpu
