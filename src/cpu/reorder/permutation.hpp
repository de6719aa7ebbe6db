// Reorders tensors whose inner axes are too short to make a matrix. It joins several axes into the rows, and several
// into the columns, and goes a box at a time. If the types differ, a box is reordered into a buffer and then converted.
#pragma once

#include "core/ops/reorder.hpp"
#include "cpu/convert/box_grid.hpp"
#include "cpu/convert/tile_mover.hpp"

namespace primlet::cpu {

class permutation {
public:
    /// For a problem that is not empty and has no scales, which this many tasks will share.
    permutation(const core::reorder_problem& problem, const isa& set, int tasks);

    [[nodiscard]] std::int64_t pieces() const { return grid_.boxes(); }
    [[nodiscard]] std::int64_t workspace_bytes() const;
    [[nodiscard]] std::string describe() const;
    void run(core::range own_boxes, std::byte* buffer) const;

private:
    enum role : std::uint8_t { src, dst, staged, roles };
    using grid = box_grid<roles>;
    using axis_list = core::fixed_vector<int, PRIMLET_MAX_RANK>;

    /// A side has no more cells, so that its table is quick to fill.
    static constexpr std::int64_t longest_side = 256;

    /// Axes that follow each other evenly in one tensor, innermost first. Only the last may be cut by a box.
    struct side {
        axis_list axes;
        std::int64_t step = 0;                         ///< In that tensor, in bytes.
        std::array<std::int64_t, longest_side> starts; ///< In the other one.
    };

    [[nodiscard]] grid plan(core::shared_axes<2> axes, int tasks);
    void choose_sides(const core::shared_axes<2>& axes, core::per_axis<std::int64_t>& extents);
    void fill(side& table, role own, role other) const;
    void permute(grid::box part, std::byte* to) const;
    void convert(grid::box part, std::byte* buffer) const;

    const core::tensor& src_;
    const core::tensor& dst_;
    const convert_kernels& kernels_;
    tile_mover mover_;
    role target_; ///< Of the kernel.

    axis_list cell_; ///< The axis that is dense in both tensors, if there is one.
    side rows_;      ///< Along dst.
    side columns_;   ///< Along src.
    int layers_ = 0;

    axis_list run_; ///< The axes that one row of the conversion spans.
    int runs_ = 0;
    std::int64_t volume_ = 1;
    grid grid_; ///< Last, since planning it sets the others.
};

} // namespace primlet::cpu
