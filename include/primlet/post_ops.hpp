// Steps that run on a result while it is still in cache.
#pragma once

#include <primlet/tensor.hpp>

#include <initializer_list>

namespace primlet {

struct post_op {
    primlet_post_op raw{};
    tensor_desc operand{}; ///< For a function of two values.
};

inline post_op relu(float negative_slope = 0) { return {{PRIMLET_RELU, negative_slope, 0}}; }
inline post_op gelu_erf() { return {{PRIMLET_GELU_ERF, 0, 0}}; }
inline post_op gelu_tanh() { return {{PRIMLET_GELU_TANH, 0, 0}}; }
inline post_op tanh() { return {{PRIMLET_TANH, 0, 0}}; }
inline post_op logistic() { return {{PRIMLET_LOGISTIC, 0, 0}}; }
inline post_op exp() { return {{PRIMLET_EXP, 0, 0}}; }
inline post_op log() { return {{PRIMLET_LOG, 0, 0}}; }
inline post_op sqrt() { return {{PRIMLET_SQRT, 0, 0}}; }
inline post_op abs() { return {{PRIMLET_ABS, 0, 0}}; }
inline post_op square() { return {{PRIMLET_SQUARE, 0, 0}}; }
inline post_op mish() { return {{PRIMLET_MISH, 0, 0}}; }
inline post_op elu(float alpha = 1) { return {{PRIMLET_ELU, alpha, 0}}; }
inline post_op clip(float low, float high) { return {{PRIMLET_CLIP, low, high}}; }

/// x * logistic(alpha * x). The default is SiLU.
inline post_op swish(float alpha = 1) { return {{PRIMLET_SWISH, alpha, 0}}; }

/// slope * x + offset, limited to [0, 1], and x times that.
inline post_op hardsigmoid(float slope = 1.0F / 6, float offset = 0.5F) {
    return {{PRIMLET_HARDSIGMOID, slope, offset}};
}
inline post_op hardswish(float slope = 1.0F / 6, float offset = 0.5F) { return {{PRIMLET_HARDSWISH, slope, offset}}; }

/// log(1 + exp(alpha * x)) / alpha.
inline post_op softplus(float alpha = 1) { return {{PRIMLET_SOFTPLUS, alpha, 0}}; }

/// scale * x + shift.
inline post_op linear(float scale, float shift = 0) { return {{PRIMLET_LINEAR, scale, shift}}; }

/// x + scale * (what dst held on entry).
inline post_op sum(float scale = 1) { return {{PRIMLET_SUM, scale, 0}}; }

/// x + operand, and so on. The operand broadcasts to dst, and is passed at execute.
inline post_op add(const tensor_desc& operand) { return {{PRIMLET_ADD, 0, 0}, operand}; }
inline post_op mul(const tensor_desc& operand) { return {{PRIMLET_MUL, 0, 0}, operand}; }
inline post_op sub(const tensor_desc& operand) { return {{PRIMLET_SUB, 0, 0}, operand}; }
inline post_op div(const tensor_desc& operand) { return {{PRIMLET_DIV, 0, 0}, operand}; }
inline post_op min(const tensor_desc& operand) { return {{PRIMLET_MIN, 0, 0}, operand}; }
inline post_op max(const tensor_desc& operand) { return {{PRIMLET_MAX, 0, 0}, operand}; }

/// x if x > 0, else x * slopes.
inline post_op prelu(const tensor_desc& slopes) { return {{PRIMLET_PRELU, 0, 0}, slopes}; }

/// The operands of a primitive's post-ops, in the order of those post-ops. It allocates nothing.
class post_op_operands {
public:
    post_op_operands() = default;

    post_op_operands(std::initializer_list<const_view> operands) {
        for (const const_view& operand : operands)
            push_back(operand);
    }

    void push_back(const const_view& operand) {
        if (size_ == views_.size())
            throw error(status::invalid_argument, "post_ops: a primitive has at most 8 post-op operands");
        views_[size_++] = operand;
    }

    [[nodiscard]] std::size_t size() const { return size_; }
    const const_view& operator[](std::size_t index) const { return views_[index]; }

private:
    std::array<const_view, PRIMLET_MAX_POST_OPS> views_{};
    std::size_t size_ = 0;
};

} // namespace primlet
