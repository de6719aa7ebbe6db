// A block's weights as the kernel reads them, a piece of K at a time: in place, packed on the way, or widened.
#pragma once

#include "cpu/gemm/plan.hpp"
#include "cpu/gemm/scale_grid.hpp"

namespace primlet::cpu::gemm {

class weights_block {
public:
    explicit weights_block(const block_place& place);

    /// Makes these columns ready, in place of those before: one strip, or the whole block if the plan has room for it
    /// or nothing is copied. If it `prefetches`, packing fetches the rows further down.
    void stage(core::range depth, core::range columns, bool prefetches = false);

    /// Sets what a kernel needs of the weights, for a strip of the staged columns.
    void bind(std::int64_t column, std::int64_t width, tile_args& args) const;

    /// Tiles that span several panels must end by this column, since plain weights have no padding.
    [[nodiscard]] std::int64_t readable_end() const {
        const bool is_padded = work_.is_packed() || place_.planned.sizes.packs_weights;
        return is_padded ? work_.how.in_whole_vectors(place_.columns.end) : place_.columns.end;
    }

    /// This block's matrix, where the caller keeps it.
    [[nodiscard]] tile plain() const { return place_.matrix_of(work_.problem.weights); }
    [[nodiscard]] const std::byte* packed() const {
        return work_.problem.packed.data +
               work_.problem.weights.offset(work_.problem.batch, place_.matrix) * work_.layout.bytes();
    }
    [[nodiscard]] const quantization_grids& quantization() const { return given_; }

    /// For the block's columns, if the method needs them. They are whole after the last piece.
    [[nodiscard]] const std::int32_t* column_sums() const;

private:
    /// A packed matrix, and where the piece and the block's matrix start in it.
    struct panels {
        packed_layout layout;
        const std::byte* data;
        std::int64_t first_k;
        std::int64_t first_column;

        [[nodiscard]] panel_view at(std::int64_t column) const {
            return layout.view(data, first_k, column - first_column);
        }
    };

    /// Where the scales, zero points or offsets are, and what makes them the kernel's: value * multiplier + addend.
    struct value_source {
        const scale_grid& grid;
        value_array in_panels;
        value_array factors{}; ///< They stand for the multiplier.
        float absent = 0;      ///< The value, if the weights have none.
        float multiplier = 1;
        float addend = stored_values{}.addend;
    };

    [[nodiscard]] panels pack(core::range columns, bool prefetches) const;
    [[nodiscard]] panels widen(core::range columns) const;
    void gather_groups(core::range columns);

    /// They are floats in `to`, unless the kernel can read them where they lie.
    [[nodiscard]] stored_values gather(const value_source& from, core::range columns, float* to) const;
    [[nodiscard]] stored_values in_panel(const value_source& from, std::int64_t column) const;

    const block_place& place_;
    const job& work_;
    quantization_grids given_;
    value_layout in_panels_;
    std::int32_t* own_sums_ = nullptr; ///< Of plain weights.

    core::range depth_{};
    panels staged_{};
    panel_values values_;
    std::array<std::uint8_t, 16> table_{};
};

} // namespace primlet::cpu::gemm
