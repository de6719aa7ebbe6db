// Cuts the tensors of an elementwise problem into boxes that stay in cache, and each box into matrices. A box spans as
// many axes as it takes to give each tensor a long contiguous range.
#pragma once

#include "core/ops/eltwise.hpp"
#include "cpu/convert/box_grid.hpp"
#include "cpu/eltwise/mapper.hpp"
#include "cpu/runtime/executor.hpp"

namespace primlet::cpu::eltwise {

class box_walk {
public:
    /// The problem is not empty, and this many tasks will share it.
    box_walk(const core::eltwise_problem& problem, int tasks) : grid_(problem.axes, plan(problem.axes, tasks)) {
        for (std::size_t which = 0; which < first_.size(); ++which)
            first_[which] =
                tile::of(*problem.tensors[which], 0, grid_.stride(rows_, which), grid_.stride(columns_, which));
    }

    [[nodiscard]] std::int64_t boxes() const { return grid_.boxes(); }
    [[nodiscard]] std::string describe() const {
        return core::text("boxes=", boxes(), " tile=", grid_.extent(rows_), 'x', grid_.extent(columns_));
    }

    void map(core::range own_boxes, tile_mapper& mapper) const {
        for (std::int64_t index = own_boxes.begin; index < own_boxes.end; ++index) {
            grid::box part = grid_.at(index);
            const tile_size size{part.take(rows_), part.take(columns_)};
            grid_.for_each(part, [&](const grid::offsets& position) {
                mapper.map({first_[0].moved(position[0]), first_[1].moved(position[1]), first_[2].moved(position[2])},
                           size);
            });
        }
    }

private:
    using grid = box_grid<3>;

    /// Setting up the move of a smaller matrix costs more than moving its elements one by one.
    static constexpr std::int64_t least_area = 48;

    /// From this area on, following memory order gains more than a larger matrix would.
    static constexpr std::int64_t ample_area = 256;

    /// Chooses the matrix, and returns the extents of a box.
    core::per_axis<std::int64_t> plan(const core::shared_axes<3>& axes, int tasks) {
        core::per_axis<std::int64_t> extents = core::box_extents(axes, even_piece(axes.elements(), tasks, 4096, 16384));
        columns_ = std::max(axes.size() - 1, 0);
        if (axes.size() > 1)
            choose_matrix(axes, extents);
        if (extents[columns_] > 64 && extents[columns_] < axes[columns_].size)
            extents[columns_] &= -64; // The columns are then whole vectors and cache lines.
        return extents;
    }

    /// The columns follow the innermost axis, and the rows the axis along which a transposed tensor is dense.
    void choose_matrix(const core::shared_axes<3>& axes, core::per_axis<std::int64_t>& extents) {
        const core::per_axis<int> longest = core::axes_by(axes.size(), [&](int axis) { return -extents[axis]; });
        const bool goes_in_order =
            extents[columns_ - 1] >= 16 && extents[columns_ - 1] * extents[columns_] >= ample_area;
        rows_ = goes_in_order ? columns_ - 1 : longest[longest[0] == columns_ ? 1 : 0];
        for (int axis = 0; axis < columns_; ++axis)
            for (std::size_t which = 0; which < first_.size(); ++which)
                if (axes[axis].strides[which] == 1 && std::abs(axes[columns_].strides[which]) > 1)
                    rows_ = axis;
        const std::int64_t area = extents[rows_] * extents[columns_];
        if (area < least_area && 4 * area <= extents[longest[0]] * extents[longest[1]]) {
            columns_ = longest[0];
            rows_ = longest[1];
            extents[columns_] = std::min<std::int64_t>(extents[columns_], 128); // The matrix must stay in L1.
        }
    }

    int rows_ = 1; ///< An axis beyond the last has one element.
    int columns_ = 0;
    tile_mapper::tiles first_{};
    grid grid_; ///< This comes last, since planning it sets the axes.
};

} // namespace primlet::cpu::eltwise
