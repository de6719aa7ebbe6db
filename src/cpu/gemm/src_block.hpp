// A block's rows of src as the kernel reads them, a piece of K at a time: in place, or copied, widened or quantised.
#pragma once

#include "cpu/gemm/plan.hpp"
#include "cpu/gemm/scale_grid.hpp"

#include <span>

namespace primlet::cpu::gemm {

/// What the epilogue needs of each row. Any may be null.
struct row_terms {
    float* scales = nullptr;
    std::int32_t* zero_points = nullptr; ///< Of the codes that the kernel reads.
    std::int32_t* sums = nullptr;        ///< Of the codes less their zero points. They are whole after the last piece.
    std::int64_t largest_factor = 0;     ///< If the sums are exact: no code less its zero point has a larger magnitude.
};

/// The largest magnitude that a code of this 8-bit type can have, less any of these zero points.
std::int64_t largest_factor(core::data_type codes, std::span<const std::int32_t> zero_points);

class src_block {
public:
    explicit src_block(const block_place& place);

    /// Call it for each piece in turn.
    void prepare(core::range depth);

    /// Sets what a kernel needs of src, for a tile that starts at this row of the block.
    void bind(std::int64_t row, tile_args& args) const {
        args.a = data_ + row * stride_;
        args.a_stride = stride_;
        args.missing_bytes = missing_bytes_;
        args.groups.row_scales = group_scales_ + row * groups_stride_;
        args.groups.has_row_scales = how_.types.src_group != 0;
        args.groups.row_sums = group_sums_ + row * groups_stride_;
        args.groups.row_stride = groups_stride_;
    }

    [[nodiscard]] std::int64_t stride() const { return stride_; }
    [[nodiscard]] const row_terms& terms() const { return terms_; }

private:
    void start_rows() const;
    void prepare_floats() const;
    void dequantize(const scale_grid& values, arithmetic operation) const;
    void prepare_terms() const;
    void prepare_words() const;
    void add_row_sums(const std::byte* codes, std::int64_t row) const;
    void quantize_row(std::int64_t row, std::byte* codes) const;

    /// Calls visit(first, count, floats) for each segment of this part of a row. `first` counts from the part's start.
    template <class Visit>
    void for_each_segment(std::int64_t row, core::range depth, Visit visit) const;

    /// This row of the block, from this k on, in a source whose rows are dense.
    [[nodiscard]] const std::byte* in_place(std::int64_t row, std::int64_t k) const {
        return source_.data(place_.matrix) + (place_.rows.begin + row) * source_.rows.stride +
               k * how_.types.src.bytes();
    }
    [[nodiscard]] stepped_range own_rows() const { return {place_.rows.begin, place_.rows.size()}; }

    const block_place& place_;
    const method& how_;
    const row_source& source_;
    quantization_grids given_;
    bool is_copied_;
    row_terms terms_;
    float* row_values_; ///< A spare float for each row.
    float* group_scales_;
    float* group_sums_;

    core::range depth_{};
    std::int64_t groups_ = 0;        ///< In this piece, if the kernel has terms for each row and group.
    std::int64_t groups_stride_ = 0; ///< From one row's to the next.
    const std::byte* data_ = nullptr;
    std::int64_t stride_;
    int missing_bytes_ = 0;
};

} // namespace primlet::cpu::gemm
