// Cuts tensors of one shape into boxes that stay in cache, and each box into matrices.
#pragma once

#include "core/arithmetic.hpp"
#include "core/box_extents.hpp"
#include "cpu/convert/tile_mover.hpp"
#include "cpu/runtime/executor.hpp"

namespace primlet::cpu {

template <std::size_t Tensors>
class box_walk {
public:
    using tiles = std::array<tile, Tensors>;

    /// For tensors that are not empty, which this many tasks will share.
    box_walk(const std::array<const core::tensor*, Tensors>& tensors, const core::shared_axes<Tensors>& axes, int tasks)
        : axes_(axes), extents_(core::box_extents(axes, even_piece(axes.elements(), tasks, 4096, 16384))) {
        choose_matrix();
        for (int axis = 0; axis < axes.size(); ++axis) {
            if (axis == columns_ && extents_[axis] > 64 && extents_[axis] < axes[axis].size)
                extents_[axis] &= -64; // Whole vectors and cache lines.
            counts_[axis] = core::ceil_div(axes[axis].size, extents_[axis]);
            boxes_ *= counts_[axis];
        }
        for (std::size_t which = 0; which < Tensors; ++which)
            first_[which] = tile::of(*tensors[which], 0, stride_along(rows_, which), stride_along(columns_, which));
    }

    [[nodiscard]] std::int64_t boxes() const { return boxes_; }
    [[nodiscard]] std::string describe() const {
        return core::text("boxes=", boxes_, " tile=", extents_[rows_], 'x', extents_[columns_]);
    }

    /// Calls visit(tiles, size) for each matrix of these boxes.
    template <class Visit>
    void for_each_matrix(core::range own_boxes, Visit visit) const {
        for (std::int64_t box = own_boxes.begin; box < own_boxes.end; ++box)
            walk_box(box, visit);
    }

private:
    /// Setting out to move a smaller matrix costs more than moving its elements one by one.
    static constexpr std::int64_t least_area = 48;

    template <class Visit>
    void walk_box(std::int64_t box, Visit& visit) const {
        tiles all = first_;
        const auto move_on = [&](int axis, std::int64_t steps) {
            for (std::size_t which = 0; which < Tensors && steps != 0; ++which)
                all[which] = all[which].moved(steps * axes_[axis].strides[which]);
        };
        core::per_axis<std::int64_t> sizes = extents_;
        for (int axis = axes_.size() - 1; box > 0; --axis) {
            const std::int64_t carry = box < counts_[axis] ? 0 : box / counts_[axis];
            const std::int64_t start = (std::exchange(box, carry) - carry * counts_[axis]) * extents_[axis];
            sizes[axis] = std::min(sizes[axis], axes_[axis].size - start);
            move_on(axis, start);
        }
        const tile_size size{sizes[rows_], sizes[columns_]};
        sizes[rows_] = sizes[columns_] = 1;

        core::per_axis<std::int64_t> index{};
        for (;;) {
            visit(all, size);
            int axis = axes_.size() - 1;
            for (; axis >= 0 && index[axis] == sizes[axis] - 1; --axis)
                move_on(axis, -std::exchange(index[axis], 0));
            if (axis < 0)
                return;
            ++index[axis];
            move_on(axis, 1);
        }
    }

    /// The columns follow the innermost axis, and the rows the axis along which a transposed tensor is dense. An axis
    /// beyond the last has one element.
    void choose_matrix() {
        columns_ = std::max(axes_.size() - 1, 0);
        if (axes_.size() < 2)
            return;
        const core::per_axis<int> longest = core::axes_by(axes_.size(), [&](int axis) { return -extents_[axis]; });
        rows_ = longest[longest[0] == columns_ ? 1 : 0];
        for (int axis = 0; axis < columns_; ++axis)
            for (std::size_t which = 0; which < Tensors; ++which)
                if (axes_[axis].strides[which] == 1 && std::abs(axes_[columns_].strides[which]) > 1)
                    rows_ = axis;
        const std::int64_t area = extents_[rows_] * extents_[columns_];
        if (area < least_area && 4 * area <= extents_[longest[0]] * extents_[longest[1]]) {
            columns_ = longest[0];
            rows_ = longest[1];
            extents_[columns_] = std::min<std::int64_t>(extents_[columns_], 128); // Its lines must stay in L1.
        }
    }

    [[nodiscard]] std::int64_t stride_along(int axis, std::size_t which) const {
        return axis < axes_.size() ? axes_[axis].strides[which] : 0;
    }

    const core::shared_axes<Tensors>& axes_;
    core::per_axis<std::int64_t> extents_;
    core::per_axis<std::int64_t> counts_{};
    std::int64_t boxes_ = 1;
    int rows_ = 1;
    int columns_ = 0;
    tiles first_{};
};

} // namespace primlet::cpu
