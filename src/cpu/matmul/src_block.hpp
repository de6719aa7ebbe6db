// A block's rows of src as the kernels read them: in place, or copied, widened or quantised, a piece of K at a time.
#pragma once

#include "cpu/matmul/operands.hpp"
#include "cpu/matmul/workspace.hpp"

namespace primlet::cpu {

/// What the epilogue needs of each row. Any may be null.
struct row_terms {
    float* scales = nullptr;
    std::int32_t* zero_points = nullptr; ///< Of what the kernels read.
    std::int32_t* sums = nullptr;        ///< Less the zero points. They are whole after the last piece.
    std::int64_t largest_factor = 0;     ///< If the sums are exact: no code less its zero point has a larger magnitude.
};

/// The largest magnitude that a code of this 8-bit type can have, less any of these zero points.
std::int64_t largest_factor(core::data_type codes, std::span<const std::int32_t> zero_points);

class src_block {
public:
    src_block(const block_setup& setup, const gemm_operands& operands, const block_place& block);

    /// Call it for each piece in turn.
    void prepare(core::range depth);

    /// Sets what a kernel needs of src, for a tile that starts at this row of the block.
    void bind(std::int64_t row, tile_args& args) const {
        args.a = data_ + row * stride_;
        args.a_stride = stride_;
        args.missing_bytes = missing_bytes_;
        args.runs.row_scales = run_scales_ + row * runs_;
        args.runs.row_sums = run_sums_ + row * runs_;
        args.runs.row_stride = runs_;
    }

    /// Rows that share a set of L1 must not fill it.
    [[nodiscard]] int most_tile_rows() const { return stride_ % 4096 == 0 ? max_tile_rows : max_thin_rows; }

    /// See matrix_args.
    [[nodiscard]] std::int64_t whole_steps() const { return depth_.size() * method_.src_bytes() / register_row_bytes; }
    [[nodiscard]] dense_rows<const std::byte> tail() const {
        if (setup_.sizes.copy_src_tail && !setup_.sizes.copy_src)
            return {block_.workspace, register_row_bytes};
        return {data_ + whole_steps() * register_row_bytes, stride_};
    }

    /// This piece of as many rows again, which are probably the next block's.
    [[nodiscard]] prefetch_region region_below() const {
        const tile own = operands_.src.from(block_.rows.begin, depth_.begin);
        const std::int64_t stride = own.row_stride * own.type.bytes();
        return {reinterpret_cast<std::uintptr_t>(own.data) + block_.rows.size() * stride, stride, block_.rows.size(),
                depth_.size() * own.type.bytes()};
    }

    [[nodiscard]] const row_terms& terms() const { return terms_; }

private:
    void start_rows();
    void prepare_floats(const tile& from) const;
    void dequantize(const value_grid& values, arithmetic operation) const;
    void prepare_bytes(const tile& from) const;
    void add_row_sums(const std::byte* codes, std::int64_t row) const;
    void quantize_row(const tile& from, std::int64_t row, std::byte* codes) const;

    /// Calls visit(first, count, floats) for each chunk of a row.
    template <class Visit>
    void for_each_chunk(const tile& row, std::int64_t length, Visit visit) const;

    /// Whether rows of bytes or bf16 are first made in the workspace, by a transpose or by quantising.
    [[nodiscard]] bool stages_bytes() const {
        return method_.types.quantize_src != 0 || (operands_.src.column_stride != 1 && setup_.layout.k > 1);
    }
    [[nodiscard]] bool leaves_rows_unpadded() const;

    [[nodiscard]] stepped_range own_rows() const { return {block_.rows.begin, block_.rows.size()}; }

    const block_setup& setup_;
    const gemm_method& method_;
    const gemm_operands& operands_;
    const block_place& block_;
    row_terms terms_;
    float* row_values_; ///< A spare one for each row.
    float* run_scales_;
    float* run_sums_;

    core::range depth_{};
    std::int64_t runs_ = 0;
    const std::byte* data_ = nullptr;
    std::int64_t stride_ = 0;
    int missing_bytes_ = 0;
};

} // namespace primlet::cpu
