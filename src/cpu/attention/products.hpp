// The two products of a strip of queries with a block of keys: in f32, or as bf16 terms on AMX. Both are
// transposed: scores^T = key x query^T, and dst^T = value^T x weights^T. Each query then keeps one lane throughout, so
// the softmax sums no lanes, and a strip of scores is already a panel for the second product.
#pragma once

#include "cpu/attention/cached_block.hpp"

namespace primlet::cpu::attention {

class float_products {
public:
    /// `keys` and `values` are where the task keeps its copy of a block.
    float_products(const core::attention_problem& problem, const toolkit& tools, float* keys, float* values)
        : problem_(problem), tools_(tools), keys_copy_(tile::of(keys, odd_line_pitch(problem.key.size))),
          values_(tile::of(values, odd_line_pitch(key_block))) {}

    [[nodiscard]] static primlet_type query_type() { return PRIMLET_F32; }
    [[nodiscard]] static float max_scale() { return 1; }

    void make_panel(const tile& queries, std::int64_t count, float* panel) const {
        tools_.panels.transpose(queries, {count, problem_.key.size}, panel);
        tools_.scale(panel, problem_.key.size * tools_.panels.padded(count), problem_);
    }

    /// If the block `hides` keys from some rows, their NaN and infinity must not reach those.
    void take_block(cached_block& block, bool hides) {
        block.read_as_stored();
        copy(block);
        if (!hides || is_harmless(block)) [[likely]]
            return;
        block.read_as_f32(false);
        block.screen(INFINITY);
        copy(block);
    }

    /// `spare` has room for the strip's totals.
    void add_block(const strip_args& strip, float* spare) const {
        const std::int64_t value_size = problem_.value.size;
        std::array<float, 2 * widest_strip> factors;
        tools_.panels.multiply(keys_.from(strip.skipped_keys, 0), {strip.keys, problem_.key.size}, strip.queries,
                               strip.width, strip.scores);
        tools_.kernels.weigh_strip(strip, factors.data());
        tools_.panels.multiply(values_.from(0, strip.skipped_keys), {value_size, strip.keys}, strip.scores, strip.width,
                               strip.is_first ? strip.totals : spare);
        if (!strip.is_first)
            tools_.kernels.merge_strip(strip.totals, spare, value_size, strip.width, factors.data());
    }

    void divide(float* totals, std::int64_t width, float* sums) const {
        tools_.kernels.divide_strip(totals, problem_.value.size, width, sums, 1, FLT_MAX);
    }

private:
    void copy(const cached_block& block) {
        // A copy only makes the rows contiguous, which one strip would not repay.
        const tile& keys = block.key.rows;
        const bool in_place = keys.is_dense_f32() && (keys.row_stride == problem_.key.size ||
                                                      problem_.group * problem_.queries <= tools_.panels.widest());
        keys_ = in_place ? keys : keys_copy_;
        if (!in_place)
            tools_.move(keys, keys_, {block.keys.size(), problem_.key.size});
        tools_.move(block.value.rows.transposed(), values_, {problem_.value.size, block.keys.size()});
    }

    [[nodiscard]] bool is_harmless(const cached_block& block) const {
        const std::int64_t count = block.keys.size();
        const auto has_finite_scales = [&](const block_rows& own) {
            return own.scales == nullptr || tools_.is_finite(tile::of(own.scales, 0), {1, count});
        };
        // A hidden key's score is replaced, unless a mask is added to it.
        return tools_.is_finite(values_, {problem_.value.size, count}) && has_finite_scales(block.value) &&
               (!problem_.mask.type.is_float() ||
                (tools_.is_finite(keys_, {count, problem_.key.size}) && has_finite_scales(block.key)));
    }

    const core::attention_problem& problem_;
    const toolkit& tools_;
    tile keys_copy_;
    tile keys_{};
    tile values_;
};

/// It holds this thread's AMX registers while it lives.
class matrix_products {
public:
    matrix_products(const core::attention_problem& problem, const toolkit& tools, float* keys, float* values)
        : problem_(problem), tools_(tools), kernels_(*tools.matrix),
          block_{tools.terms, keys, problem.key.size, values, problem.value.size, 1, 1} {
        const bool is_biased = problem.mask.type.is_float() || problem.soft_cap != 0 || problem.alibi_slopes;
        (is_biased ? block_.first_scale : block_.last_scale) =
            std::abs(toolkit::scale_of(problem)) / (tools.terms.gain * tools.terms.gain);
        kernels_.claim(earlier_shapes_.data());
    }
    matrix_products(const matrix_products&) = delete;
    matrix_products& operator=(const matrix_products&) = delete;
    ~matrix_products() { kernels_.release(earlier_shapes_.data()); }

    static constexpr std::int64_t widest = 32;

    /// AMX flushes tiny products before they are scaled, which a huge scale would show. A tiny scale would underflow as
    /// the gains are taken off.
    static bool serve(const core::attention_problem& problem, const toolkit& tools) {
        const double scale = std::abs(problem.scale);
        return tools.terms.products() > 0 && scale > 0x1p-60 && scale < 0x1p60 && problem.key.size > 0 &&
               problem.value.size > 0;
    }

    [[nodiscard]] primlet_type query_type() const { return problem_.query.type.id; }
    [[nodiscard]] float max_scale() const { return block_.last_scale; }

    void make_panel(const tile& queries, std::int64_t count, float* panel) const {
        // The queries take the sign of the scale, so that the largest score is the largest before scaling too.
        const float gain = problem_.scale < 0 ? -block_.terms.gain : block_.terms.gain;
        kernels_.split_queries(
            {queries.as_float_rows(), count, problem_.key.size, block_.terms.scores.weights_terms, gain, panel},
            tools_.panels.padded(count));
    }

    /// A query that sees a huge key is redone even if its block hides nothing, since threads change the blocks.
    void take_block(cached_block& block, bool /*hides*/) const {
        if (problem_.key.rows.type.bytes() == 1 || problem_.value.rows.type.bytes() == 1)
            block.read_as_f32(true);
        else
            block.read_dense();
        if (split(block)) [[likely]]
            return;
        block.read_as_f32(true);
        block.screen(block_.terms.gain != 1 ? huge_operand : INFINITY);
        std::ignore = split(block);
    }

    void add_block(const strip_args& strip, float* /*spare*/) const { kernels_.add_block(block_, strip); }

    void divide(float* totals, std::int64_t width, float* sums) const {
        // Rounding the terms could take a result across the end of f16's range, so any that is near it is redone.
        tools_.kernels.divide_strip(totals, problem_.value.size, width, sums, 1 / (block_.terms.gain * gemm::term_gain),
                                    problem_.dst.type == PRIMLET_F16 ? 0x1.Fp15F : FLT_MAX);
    }

private:
    /// Returns whether all that it read was ordinary.
    [[nodiscard]] bool split(const cached_block& block) const {
        const term_plan& terms = block_.terms;
        const std::int64_t count = block.keys.size();
        const bool has_ordinary_keys = kernels_.split_keys(
            {block.key.rows.as_float_rows(), count, block_.size, terms.scores.src_terms, terms.gain, block_.keys});
        return kernels_.split_values({block.value.rows.as_float_rows(), count, block_.value_size,
                                      terms.values.src_terms, terms.gain, block_.values}) &&
               has_ordinary_keys;
    }

    const core::attention_problem& problem_;
    const toolkit& tools_;
    const matrix_kernels& kernels_;
    split_block block_;
    std::array<std::byte, 64> earlier_shapes_;
};

} // namespace primlet::cpu::attention
