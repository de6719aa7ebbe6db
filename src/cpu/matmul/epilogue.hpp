// Turns a block's finished sums into dst, a tile at a time: zero points, scales, bias, post-ops and dst's type.
#pragma once

#include "cpu/matmul/src_block.hpp"

namespace primlet::cpu {

/// Its sums may be overwritten.
struct finished_tile {
    float* sums;
    std::int64_t width; ///< From one row to the next.
    std::int64_t row;   ///< In the block.
    std::int64_t rows;
    std::int64_t column; ///< In dst.
    bool has_bias;
    std::int64_t rows_to_next; ///< How far below these rows dst will soon be written, for prefetching. Or 0.
};

class epilogue {
public:
    epilogue(const block_setup& setup, const gemm_operands& operands, const block_place& block,
             const row_terms& of_rows, const std::int32_t* column_sums);

    /// The bias from this column on, if a float kernel may add it. Otherwise null.
    [[nodiscard]] const float* bias_for_kernel(std::int64_t column) const {
        return bias_ != nullptr && !rescales_ ? bias_ + (column - block_.columns.begin) : nullptr;
    }

    /// Whether a float kernel's sums and that bias are all that dst needs.
    [[nodiscard]] bool kernel_may_store() const {
        return !rescales_ && steps_.empty() && operands_.dst.type == PRIMLET_F32 && operands_.dst.column_stride == 1;
    }

    void finish(const finished_tile& done) const;

private:
    /// One value for each of the block's columns: in place, or in the workspace's array of that number.
    [[nodiscard]] std::byte* column_row(const value_grid& values, core::data_type type, int array,
                                        bool may_share) const;

    void rescale(const finished_tile& done, tile_size size, const tile& out) const;
    void apply(const epilogue_step& step, const finished_tile& done, tile_size size, const tile& out) const;

    const block_setup& setup_;
    const gemm_operands& operands_;
    const block_place& block_;
    const row_terms& of_rows_;
    std::span<const epilogue_step> steps_; ///< After the bias.
    const std::int32_t* column_sums_;
    const std::int32_t* zero_points_ = nullptr;
    const float* scales_ = nullptr;
    const float* bias_ = nullptr;
    bool rescales_; ///< The sums need more than a bias.
};

} // namespace primlet::cpu
