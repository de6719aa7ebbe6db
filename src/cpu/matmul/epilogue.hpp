// Turns a block's finished sums into dst, a tile at a time: zero points, scales, bias, post-ops and dst's type.
#pragma once

#include "cpu/matmul/src_block.hpp"

namespace primlet::cpu {

class epilogue {
public:
    epilogue(const block_setup& setup, const gemm_operands& operands, const block_place& block,
             const row_terms& of_rows, const std::int32_t* column_sums);

    /// The terms, if a vector kernel can apply all of them. Otherwise null.
    [[nodiscard]] const sum_terms* terms_for_kernel() const { return kernel_rescales_ ? &terms_ : nullptr; }

    /// Whether a kernel that has applied them can then write to dst.
    [[nodiscard]] bool kernel_may_store() const {
        return rescales_into_dst_ && (dst_.type == PRIMLET_F32 || setup_.method.rounds_to_bf16);
    }

    /// The terms, if they are all that dst needs and it is f32 or bf16. Otherwise null.
    [[nodiscard]] const sum_terms* terms_for_matrix_kernel() const {
        return rescales_into_dst_ && !operands_.keeps_integers && !is_wide_ ? &terms_ : nullptr;
    }

    /// From a row and column of the block on.
    [[nodiscard]] std::byte* dst_at(std::int64_t row, std::int64_t column) const {
        return dst_.data + (row * dst_.row_stride + column) * dst_bytes_;
    }

    /// To another matrix, for which all else is the same.
    void move_dst(std::int64_t bytes) { dst_.data += bytes; }

    void finish(finished_tile done) const {
        if (is_wide_) [[unlikely]]
            apply_wide_terms(done);
        if (rescales_into_dst_)
            rescale_into_dst(done, !done.is_real);
        else
            finish_in_steps(done);
    }

private:
    /// One value for each of the block's columns: in place, or in the workspace's array of that number.
    [[nodiscard]] std::byte* column_row(const value_grid& values, core::data_type type, int array,
                                        bool may_share) const;

    [[nodiscard]] std::int64_t columns_of(const finished_tile& done) const {
        return std::min(done.width, block_.columns.size() - done.column);
    }

    void rescale_into_dst(const finished_tile& done, bool applies_terms) const {
        static constexpr sum_terms none{};
        setup_.method.rescale({applies_terms ? terms_ : none,
                               {done.sums, done.width},
                               applies_terms && setup_.method.is_exact(),
                               done.row,
                               done.rows,
                               done.column,
                               columns_of(done),
                               {dst_at(done.row, done.column), dst_.row_stride},
                               dst_.type.id});
    }

    /// Does in 128 bits what the rescale kernel does in 32, to the same bits wherever that is enough.
    void apply_wide_terms(finished_tile& done) const;
    void finish_in_steps(const finished_tile& done) const;
    void apply(const epilogue_step& step, const finished_tile& done, tile_size size, const tile& out) const;

    const block_setup& setup_;
    const gemm_operands& operands_;
    const block_place& block_;
    std::span<const epilogue_step> steps_;         ///< After the bias.
    std::span<const epilogue_step> integer_steps_; ///< In their place, if dst keeps integers.
    tile dst_;                                     ///< From the block's corner on.
    std::int64_t dst_bytes_;
    sum_terms terms_;
    bool is_wide_ = false; ///< Zero points or integer steps may take a result beyond s32 on its way.
    bool kernel_rescales_;
    bool takes_rescaled_;    ///< dst is of a type and layout that the rescale kernel writes.
    bool rescales_into_dst_; ///< And there is no step.
};

} // namespace primlet::cpu
