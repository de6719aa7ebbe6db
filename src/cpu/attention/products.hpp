// The two products of a strip of queries with a block of keys: in f32, or in bf16 on AMX. Both are transposed:
// scores^T = key x query^T, and dst^T = value^T x weights^T. Each query then keeps one lane throughout, so the softmax
// sums no lanes, and a strip of scores is already a panel for the second product.
#pragma once

#include "cpu/attention/heads.hpp"

namespace primlet::cpu::attention {

/// Where a task keeps its copy of a block, and what GEMM needs.
struct block_buffers {
    float* keys;
    float* values; ///< Transposed.
    std::span<float> gemm_scratch;
};

class float_products {
public:
    float_products(const core::attention_problem& problem, const toolkit& tools, block_buffers block)
        : problem_(problem), tools_(tools), keys_copy_(tile::of(block.keys, odd_line_pitch(problem.size))),
          values_(tile::of(block.values, odd_line_pitch(key_block))), score_(tools.panels, block.gemm_scratch),
          weigh_(tools.panels, block.gemm_scratch) {}

    static constexpr primlet_type query_type = PRIMLET_F32;

    void make_panel(const tile& queries, std::int64_t count, float* panel) const {
        tools_.panels.transpose(queries, {count, problem_.size}, panel);
        tools_.scale(panel, problem_.size * tools_.panels.padded(count), problem_);
    }

    void take_block(const tile& keys, const tile& values, std::int64_t count) {
        // A copy only makes the rows contiguous, which one strip would not repay.
        const bool in_place = keys.is_dense_f32() && (keys.row_stride == problem_.size ||
                                                      problem_.group * problem_.queries <= tools_.panels.widest());
        keys_ = in_place ? keys : keys_copy_;
        if (!in_place && problem_.size > 0)
            tools_.mover.move(keys, keys_, {count, problem_.size});
        tools_.mover.move(values.transposed(), values_, {problem_.value_size, count});
    }

    [[nodiscard]] float_rows keys() const { return keys_.as_float_rows(); }
    [[nodiscard]] float_rows transposed_values() const { return values_.as_float_rows(); }

    /// Turns the scores into weights, and adds the weighted values to the totals. `spare` has room for those.
    void add_block(float* queries, const softmax_args& block, bool is_first, float* totals, float* spare) {
        score_.multiply(keys_, {block.keys, problem_.size}, queries, block.width, block.scores);
        tools_.kernels.update_softmax(block);
        weigh_.multiply(values_, {problem_.value_size, block.keys}, block.scores, block.width,
                        is_first ? totals : spare);
        if (!is_first)
            tools_.kernels.add_part(totals, spare, problem_.value_size, block.width, block.factors);
    }

private:
    const core::attention_problem& problem_;
    const toolkit& tools_;
    tile keys_copy_;
    tile keys_{};
    tile values_;
    panel_product score_;
    panel_product weigh_;
};

/// It holds this thread's AMX registers while it lives.
class matrix_products {
public:
    matrix_products(const core::attention_problem& problem, const toolkit& tools, block_buffers block)
        : problem_(problem), tools_(tools), kernels_(*tools.matrix), scale_(toolkit::scale_of(problem)),
          words_(core::round_up(problem.size, 32) / 2), keys_{block.keys, odd_line_pitch(words_)},
          values_{block.values, odd_line_pitch(key_block)} {
        for (std::int64_t key = 0; problem.size < 2 * words_ && key < std::min(key_block, problem.keys); ++key)
            std::fill_n(keys_.data + key * keys_.stride + words_ - 16, 16, 0.0F);
        kernels_.claim();
    }
    matrix_products(const matrix_products&) = delete;
    matrix_products& operator=(const matrix_products&) = delete;
    ~matrix_products() { kernels_.release(); }

    static constexpr primlet_type query_type = PRIMLET_BF16;
    static constexpr std::int64_t widest = 32;

    /// AMX flushes tiny products before they are scaled, which a huge scale would show.
    static bool serve(const core::attention_problem& problem, const toolkit& tools) {
        return tools.matrix != nullptr && std::abs(problem.scale) < 0x1p60 && problem.query.type == PRIMLET_BF16 &&
               problem.key.type == PRIMLET_BF16 && problem.value.type == PRIMLET_BF16 &&
               problem.dst.type == PRIMLET_BF16 && problem.size > 0;
    }

    void make_panel(const tile& queries, std::int64_t count, float* panel) const {
        const std::int64_t width = tools_.panels.padded(count);
        std::fill(panel + problem_.size / 2 * width, panel + words_ * width, 0.0F);
        tools_.panels.transpose(queries, {count, problem_.size}, panel);
    }

    void take_block(const tile& keys, const tile& values, std::int64_t count) const {
        tools_.mover.move(keys, keys_copy(), {count, problem_.size});
        tools_.mover.move(values.transposed(), tile::of(values_.data, values_.stride), {problem_.value_size, count});
        kernels_.double_values(values_, problem_.value_size, count);
    }

    [[nodiscard]] float_rows keys() const { return keys_copy().as_float_rows(); }
    [[nodiscard]] float_rows transposed_values() const {
        return tile::of(values_.data, values_.stride).as_float_rows();
    }

    void add_block(const float* queries, const softmax_args& block, bool is_first, float* totals,
                   float* /*spare*/) const {
        kernels_.score({keys_, block.keys, words_, queries, block.width, block.scores}, scale_);
        kernels_.update_softmax(block);
        kernels_.add_values({values_, problem_.value_size, block.keys, block.scores, block.width, totals},
                            is_first ? nullptr : block.factors);
    }

private:
    [[nodiscard]] tile keys_copy() const {
        return {reinterpret_cast<std::byte*>(keys_.data), {PRIMLET_BF16}, 2 * keys_.stride, 1};
    }

    const core::attention_problem& problem_;
    const toolkit& tools_;
    const matrix_kernels& kernels_;
    float scale_;
    std::int64_t words_; ///< Of a query or a key, in whole steps.
    gemm::dense_rows<float> keys_;
    gemm::dense_rows<float> values_;
};

} // namespace primlet::cpu::attention
