// Reorders tensors whose inner axes are too short to make a matrix. It goes a box at a time, and joins several axes
// into the rows of one transpose and several into its columns, through tables of where those start. If the types
// differ, a box is reordered into a buffer and then converted.
#pragma once

#include "core/ops/reorder.hpp"
#include "cpu/convert/box_grid.hpp"
#include "cpu/convert/tile_mover.hpp"

namespace primlet::cpu::reorder {

class permutation {
public:
    /// The problem is not empty and has no scales, and this many tasks will share it.
    permutation(const core::reorder_problem& problem, const isa& set, int tasks);

    [[nodiscard]] std::int64_t pieces() const { return grid_.boxes(); }
    [[nodiscard]] std::int64_t workspace_bytes() const;
    [[nodiscard]] std::string describe() const;
    void run(core::range own_boxes, std::byte* buffer) const;

private:
    enum role : std::uint8_t { src, dst, staged, roles };
    using grid = box_grid<roles>;
    using axis_list = core::fixed_vector<int, PRIMLET_MAX_RANK>;

    /// A side has no more elements than this, so that its table is quick to fill.
    static constexpr std::int64_t longest_side = 256;

    /// The rows or the columns of the transpose: axes that follow each other evenly in one tensor, innermost first.
    /// Only the last may be cut by a box.
    struct side {
        axis_list axes;
        std::int64_t stride = 0;                       ///< The stride in that tensor, in bytes.
        std::array<std::int64_t, longest_side> starts; ///< The offsets in the other tensor.
    };

    [[nodiscard]] grid plan(core::shared_axes<2> axes, int tasks);
    void choose_sides(const core::shared_axes<2>& axes, core::per_axis<std::int64_t>& extents);
    void fill(side& table, role own, role other) const;
    void permute_box(grid::box part, std::byte* to) const;
    void convert_box(grid::box part, std::byte* buffer) const;

    const core::tensor& src_;
    const core::tensor& dst_;
    const convert::kernel_table& kernels_;
    tile_mover mover_;
    role target_; ///< Where the kernel writes.

    axis_list element_; ///< An axis that is dense in both tensors moves as one element.
    side rows_;         ///< These axes follow each other in dst.
    side columns_;      ///< These axes follow each other in src.
    int batch_axis_ = 0;

    axis_list converted_columns_; ///< The axes that one row of the conversion spans.
    int converted_rows_ = 0;
    std::int64_t volume_ = 1;
    grid grid_; ///< This comes last, since planning it sets the others.
};

} // namespace primlet::cpu::reorder
