// A block's weights as the kernels read them, one piece of one strip of columns at a time: in place, packed on the way,
// or widened.
#pragma once

#include "cpu/matmul/operands.hpp"
#include "cpu/matmul/workspace.hpp"

namespace primlet::cpu {

struct weights_strip {
    core::range depth;
    std::int64_t column;
    std::int64_t width;             ///< Whole vectors.
    std::int64_t matrix_offset = 0; ///< The bytes to a later matrix of a series.
};

/// Shares the fetch of the next strip's weights between the tiles of this one.
struct prefetch_plan {
    [[nodiscard]] prefetch_walk for_tile(std::int64_t tile) const {
        if (tile >= tiles)
            return {};
        const std::int64_t offset =
            panel_stride == 0 ? tile * tile_step : tile / 2 * tile_step + tile % 2 * panel_stride;
        return {walk.first + offset, walk.step, walk.count};
    }

    prefetch_walk walk{};
    std::int64_t tile_step = 0;
    std::int64_t tiles = 0;        ///< The first so many take part.
    std::int64_t panel_stride = 0; ///< Unless it is 0, they take two panels in turn.
};

class weights_block {
public:
    weights_block(const block_setup& setup, const gemm_operands& operands, const block_place& block);

    /// Sets what a kernel needs of the weights. It holds until the next call, unless tiles go along the rows.
    void bind(const weights_strip& strip, tile_args& args) const;

    /// The same for `count` equal strips side by side. Returns the bytes from the weights of one to those of the next.
    std::int64_t bind_several(weights_strip strip, std::int64_t count, tile_args& args) const;

    /// A turn of the kernels' loop covers `k_step` of K.
    [[nodiscard]] prefetch_plan plan_prefetch(const weights_strip& strip, std::int64_t tiles,
                                              std::int64_t k_step) const;

    /// What AMX reads after this strip.
    [[nodiscard]] prefetch_region region_after(const weights_strip& strip) const;

    /// For the block's columns, if the method needs them. They are whole after the last piece.
    [[nodiscard]] const std::int32_t* column_sums() const;

private:
    /// Where the strip after this one starts: in this block, or else probably in the next.
    [[nodiscard]] std::pair<std::int64_t, std::int64_t> k_and_column_after(const weights_strip& strip) const;

    /// Where a strip goes in that part of the workspace.
    [[nodiscard]] std::byte* room_in(std::int64_t part, const weights_strip& strip, std::int64_t column_bytes) const {
        return block_.workspace + part +
               (setup_.sizes.along_rows ? (strip.column - block_.columns.begin) * column_bytes : 0);
    }

    [[nodiscard]] weights_piece plain_floats(const weights_strip& strip) const;
    [[nodiscard]] weights_piece packed_on_the_way(const weights_strip& strip) const;
    void dequantize(const weights_strip& strip, const tile& expanded) const;

    /// Returns the step from one run's row to the next.
    std::int64_t gather_runs(const value_grid& values, const weights_strip& strip, float absent, float* to) const;
    [[nodiscard]] prefetch_walk scales_after(const weights_strip& strip) const;
    void bind_runs(const weights_strip& strip, run_terms& runs) const;

    const block_setup& setup_;
    const weights_layout& layout_;
    const gemm_operands& operands_;
    const block_place& block_;
    std::int32_t* own_sums_ = nullptr; ///< Of plain weights.
};

} // namespace primlet::cpu
