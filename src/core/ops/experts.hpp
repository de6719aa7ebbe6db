#pragma once

#include "core/ops/weights.hpp"

namespace primlet::core {

struct experts_sizes {
    std::int64_t tokens;
    std::int64_t chosen; ///< k: the experts of a token.
    std::int64_t experts;
    std::int64_t width;       ///< H
    std::int64_t inner_width; ///< I
};

class experts final : public operation {
public:
    /// No size but the number of tokens is larger.
    static constexpr std::int64_t largest_size = 1 << 24;

    explicit experts(request& wanted);

    [[nodiscard]] const primlet_post_op& function() const { return function_; }
    [[nodiscard]] primlet_math math() const { return math_; }
    [[nodiscard]] const weights_operand& gate_up() const { return gate_up_; }
    [[nodiscard]] const weights_operand& down() const { return down_; }

    /// The gate's weights, if they are a tensor of their own. gate_up() then has only up's.
    [[nodiscard]] const std::optional<weights_operand>& gate() const { return gate_; }

    /// As in matmul, for the product by these weights. It is 0 unless they are integers or blocks.
    [[nodiscard]] std::int64_t quantize_src(const weights_operand& weights) const;

    /// Refuses shapes that do not fit together.
    [[nodiscard]] experts_sizes sizes(const arguments& args) const;

    [[nodiscard]] dims infer(shape_source inputs, primlet_slot output) const override;

private:
    primlet_post_op function_;
    primlet_math math_;
    weights_operand gate_up_;
    weights_operand down_;
    std::optional<weights_operand> gate_;
    std::int64_t quantize_src_;
};

} // namespace primlet::core
