// The functions that eltwise, binary and the post-ops share. Each gives NaN for NaN, and its limit at either infinity.
#pragma once

#include "cpu/simd/math.hpp"

#include <primlet/primlet.h>

namespace primlet::cpu::PRIMLET_TIER {

PRIMLET_INLINE vfloat relu(vfloat x) { return max_or_second(vfloat(0.0F), x); }

PRIMLET_INLINE vfloat logistic(vfloat x) {
    const vfloat decay = quick_exp(x | vfloat(-0.0F));
    return xsimd::select(x < vfloat(0.0F), decay, vfloat(1.0F)) / (decay + 1.0F);
}

/// Computes x * logistic(-z), where a closed gate gives 0 even for an infinite x.
PRIMLET_INLINE vfloat gated(vfloat x, vfloat z) {
    const vfloat closed(87.0F); // Beyond this, the gate is about to be subnormal, which is slow.
    return xsimd::select(z > closed, vfloat(0.0F), x / (quick_exp(at_most(z, closed)) + 1.0F));
}

/// h = (1 - e^-2|x|) / 2. The polynomial gives h itself, so nothing cancels near 0.
PRIMLET_INLINE vfloat half_rise(vfloat x) {
    const vfloat size = at_most(xsimd::abs(x), vfloat(10.0F));
    // e^-2|x| = power * e^(-2 rest).
    const vfloat shifted = mul_add(size, vfloat(-2.88539008F), vfloat(exponent_shift));
    const vfloat power = power_of_two(shifted);
    const vfloat rest = mul_add(shifted - exponent_shift, vfloat(0.346573590F), size);
    const vfloat h_of_rest = mul_add(
        polynomial(rest, -0.0444240309F, 0.133865282F, -0.333337605F, 0.666661739F, -0.99999994F), rest * rest, rest);
    return mul_add(power, h_of_rest, mul_add(power, vfloat(-0.5F), vfloat(0.5F)));
}

PRIMLET_INLINE vfloat tanh(vfloat x) {
    const vfloat h = half_rise(x);
    return h / (vfloat(1.0F) - h) | (x & vfloat(-0.0F));
}

PRIMLET_INLINE vfloat elu(vfloat x, vfloat alpha) {
    return xsimd::select(x < vfloat(0.0F), half_rise(x * 0.5F) * -2.0F * alpha, x);
}

/// tanh log(1 + e) = n / (n + 2), for n = e (e + 2).
PRIMLET_INLINE vfloat mish(vfloat x) {
    const vfloat closed(-80.0F); // Below this, the gate is about to be subnormal, which is slow.
    const vfloat e = quick_exp(at_least(at_most(x, vfloat(20.0F)), closed));
    const vfloat n = e * (e + 2.0F);
    return xsimd::select(x < closed, vfloat(0.0F), x * (n / (n + 2.0F)));
}

/// log(1 + e^z) = max(z, 0) + log(1 + e^-|z|), in which nothing overflows.
PRIMLET_INLINE vfloat softplus(vfloat x, vfloat alpha) {
    const vfloat z = x * alpha;
    const vfloat decay = quick_exp(z | vfloat(-0.0F));
    const vfloat tail = decay * polynomial(decay, 0.0053648036F, -0.0300657135F, 0.0792044178F, -0.137537926F,
                                           0.191536501F, -0.248571619F, 0.33321324F, -0.499996483F, 1.0F);
    return xsimd::select(z > vfloat(0.0F), x, vfloat(0.0F)) + tail / alpha;
}

/// slope * x + offset, limited to [0, 1].
class hard_gate {
public:
    PRIMLET_INLINE hard_gate(float slope, float offset)
        : slope_(slope), offset_(offset), reach_(slope == 0 ? 0 : __builtin_inff()) {}

    PRIMLET_INLINE vfloat operator()(vfloat x) const {
        const vfloat line = mul_add(at_least(at_most(x, reach_), -reach_), slope_, offset_);
        return at_most(at_least(line, vfloat(0.0F)), vfloat(1.0F));
    }

private:
    vfloat slope_;
    vfloat offset_;
    vfloat reach_; ///< It bounds x if the slope is 0, because 0 * inf is NaN.
};

PRIMLET_INLINE vfloat hardswish(vfloat x, vfloat gate) { return xsimd::select(gate == vfloat(0.0F), gate, x * gate); }

PRIMLET_INLINE vfloat leaky(vfloat x, vfloat slope) { return xsimd::select(x > vfloat(0.0F), x, x * slope); }

PRIMLET_INLINE vfloat gelu_tanh(vfloat x) {
    // 0.5 (1 + tanh u) = logistic(2u), and 2u = sqrt(8 / pi) (x + 0.044715 x^3).
    return gated(x, x * polynomial(x * x, -0.0713548163F, -1.59576912F));
}

PRIMLET_INLINE vfloat gelu_erf(vfloat x) {
    // x Phi(x) = max(x, 0) - |x| Phi(-|x|), and log2 Phi(-t) is close to a polynomial, so no division is needed.
    const vfloat cutoff(12.0F); // Beyond this, the second term is under 1e-31.
    const vfloat size = min_or_second(xsimd::abs(x), cutoff);
    const vfloat tail = exp2_in_range(polynomial(size, 2.65735052e-05F, -0.000711012923F, 0.00788567681F,
                                                 -0.0531052165F, -0.459001839F, -1.1511277F, -1.0F));
    return mul_add(xsimd::select(size < cutoff, -size, vfloat(0.0F)), tail, relu(x));
}

/// Calls visit(f) if `op` names a function f(x), and visit_pair(f) if it names a function f(x, y) other than sum.
template <class Visit, class VisitPair>
PRIMLET_INLINE void with_function(const primlet_post_op& op, Visit visit, VisitPair visit_pair) {
    const vfloat alpha(op.alpha);
    const vfloat beta(op.beta);
    const auto linear = [](vfloat slope, vfloat offset) { return [=](vfloat x) { return mul_add(x, slope, offset); }; };
    switch (op.function) {
    case PRIMLET_RELU:
        if (op.alpha == 0) // This case is separate because 0 * -inf is NaN.
            return visit([](vfloat x) { return relu(x); });
        return visit([=](vfloat x) { return leaky(x, alpha); });
    case PRIMLET_SWISH:
        if (op.alpha == 0) // Adding -0 changes nothing, not even the sign of a zero.
            return visit(linear(0.5F, -0.0F));
        return visit([slope = -alpha](vfloat x) { return gated(x, x * slope); });
    case PRIMLET_GELU_ERF: return visit([](vfloat x) { return gelu_erf(x); });
    case PRIMLET_GELU_TANH: return visit([](vfloat x) { return gelu_tanh(x); });
    case PRIMLET_TANH: return visit([](vfloat x) { return tanh(x); });
    case PRIMLET_LOGISTIC: return visit([](vfloat x) { return logistic(x); });
    case PRIMLET_CLIP: return visit([=](vfloat x) { return min_or_second(beta, max_or_second(alpha, x)); });
    case PRIMLET_LINEAR: return visit(linear(alpha, beta));
    case PRIMLET_EXP: return visit([](vfloat x) { return exp(x); });
    case PRIMLET_LOG: return visit([](vfloat x) { return log(x); });
    case PRIMLET_SQRT: return visit([](vfloat x) { return square_root(x); });
    case PRIMLET_ABS: return visit([](vfloat x) { return xsimd::abs(x); });
    case PRIMLET_SQUARE: return visit([](vfloat x) { return x * x; });
    case PRIMLET_HARDSIGMOID: return visit(hard_gate{op.alpha, op.beta});
    case PRIMLET_HARDSWISH:
        return visit([gate = hard_gate{op.alpha, op.beta}](vfloat x) { return hardswish(x, gate(x)); });
    case PRIMLET_MISH: return visit([](vfloat x) { return mish(x); });
    case PRIMLET_ELU: return visit([=](vfloat x) { return elu(x, alpha); });
    case PRIMLET_SOFTPLUS: return visit([=](vfloat x) { return softplus(x, alpha); });
    case PRIMLET_ADD: return visit_pair([](vfloat x, vfloat y) { return x + y; });
    case PRIMLET_SUB: return visit_pair([](vfloat x, vfloat y) { return x - y; });
    case PRIMLET_MUL: return visit_pair([](vfloat x, vfloat y) { return x * y; });
    case PRIMLET_DIV: return visit_pair([](vfloat x, vfloat y) { return x / y; });
    case PRIMLET_MIN: return visit_pair([](vfloat x, vfloat y) { return min_or_nan(x, y); });
    case PRIMLET_MAX: return visit_pair([](vfloat x, vfloat y) { return max_or_nan(x, y); });
    case PRIMLET_PRELU: return visit_pair([](vfloat x, vfloat y) { return leaky(x, y); });
    default: __builtin_unreachable();
    }
}

} // namespace primlet::cpu::PRIMLET_TIER
