// The functions that eltwise, binary and the post-ops share. Each gives NaN for NaN, and its limit at either infinity.
// A 16-bit tensor moves so fast that a function has time for about 15 instructions, so the usual ones avoid the
// vendor's division and erf.
#pragma once

#include "gpu/device/formats.hpp"

namespace primlet::gpu {

PRIMLET_DEVICE float quick_exp(float x) { return quick_exp2(x * 1.44269504F); }
PRIMLET_DEVICE double quick_exp(double x) { return std::exp(x); }

/// Horner's rule, from the highest coefficient down.
template <class... Lower>
PRIMLET_DEVICE float polynomial(float x, float highest, Lower... lower) {
    float sum = highest;
    ((sum = std::fma(sum, x, lower)), ...);
    return sum;
}

/// NaN in either value gives NaN.
PRIMLET_DEVICE float min_or_nan(float x, float y) { return x < y || is_nan(x) ? x : y; }
PRIMLET_DEVICE float max_or_nan(float x, float y) { return x > y || is_nan(x) ? x : y; }

/// A closed gate gives 0 even for an infinite x.
PRIMLET_DEVICE float gated(float x, float gate) { return gate == 0 ? 0 : x * gate; }

PRIMLET_DEVICE float relu(float x) { return x < 0 ? 0 : x; }
PRIMLET_DEVICE float clip(float x, float low, float high) { return x < low ? low : x > high ? high : x; }
PRIMLET_DEVICE float leaky(float x, float slope) { return x > 0 ? x : x * slope; }
PRIMLET_DEVICE float logistic(float x) { return quick_reciprocal(quick_exp(-x) + 1); }

/// 0.5 (1 + tanh u) = logistic(2u), and 2u = sqrt(8 / pi) (x + 0.044715 x^3).
PRIMLET_DEVICE float gelu_tanh(float x) {
    return gated(x, logistic(x * polynomial(x * x, 0.0713548163F, 1.59576912F)));
}

/// x Phi(x) = max(x, 0) - |x| Phi(-|x|), and log2 Phi(-t) is close to a polynomial.
PRIMLET_DEVICE float gelu_erf(float x) {
    const float size = std::fabs(x) < 12 ? std::fabs(x) : 0; // Beyond 12, the second term is under 1e-31.
    const float tail = quick_exp2(polynomial(size, 2.65735052e-05F, -0.000711012923F, 0.00788567681F, -0.0531052165F,
                                             -0.459001839F, -1.1511277F, -1.0F));
    return std::fma(-size, tail, relu(x));
}

/// tanh log(1 + e) = n / (n + 2), for n = e (e + 2).
PRIMLET_DEVICE float mish(float x) {
    const float e = quick_exp(std::fmin(x, 20.0F));
    const float n = e * (e + 2);
    return gated(x, n * quick_reciprocal(n + 2));
}

/// log(1 + e^z) = max(z, 0) + log(1 + e^-|z|), in which nothing overflows.
PRIMLET_DEVICE float softplus(float x, float alpha, float inverse_alpha) {
    const float z = x * alpha;
    const float decay = std::exp(-std::fabs(z));
    const float tail = decay * polynomial(decay, 0.0053648036F, -0.0300657135F, 0.0792044178F, -0.137537926F,
                                          0.191536501F, -0.248571619F, 0.33321324F, -0.499996483F, 1.0F);
    return std::fma(tail, inverse_alpha, z > 0 ? x : 0);
}

/// With x = n log 2 + rest, e^x - 1 = 2^n (e^rest - 1) + (2^n - 1), in which nothing cancels near 0.
PRIMLET_DEVICE float elu(float x, float alpha) {
    constexpr float shift = 0x1.8p23F + 127; // Adding this leaves the exponent of 2^n in the lowest bits.
    const float bounded = std::fmax(x, -20.0F);
    const float shifted = std::fma(bounded, 1.44269504F, shift);
    const float rest = std::fma(shifted - shift, -0.693147181F, bounded);
    const float curve = polynomial(rest, 1.0F / 5040, 1.0F / 720, 1.0F / 120, 1.0F / 24, 1.0F / 6, 0.5F);
    const auto power = bits_as<float>(bits_as<std::uint32_t>(shifted) << 23);
    const float below_zero = std::fma(power, std::fma(curve, rest * rest, rest), power - 1) * alpha;
    return x < 0 ? below_zero : x;
}

/// A slope of 0 ignores an infinite x, because 0 * inf is NaN.
PRIMLET_DEVICE float hardsigmoid(float x, float slope, float offset) {
    const float line = std::fma(slope == 0 && !is_nan(x) ? 0 : x, slope, offset);
    return clip(line, 0, 1);
}

/// Whether `op` is for combine() rather than for activation().
PRIMLET_DEVICE bool has_operand(const primlet_post_op& op) {
    return (op.function >= PRIMLET_SUM && op.function <= PRIMLET_MAX) || op.function == PRIMLET_PRELU;
}

/// Calls visit(f) with the function of one value that `op` names, so that one branch serves a whole unrolled loop.
template <class Visit>
PRIMLET_DEVICE void with_activation(const primlet_post_op& op, Visit visit) {
    const float alpha = op.alpha;
    const float beta = op.beta;
    switch (op.function) {
    case PRIMLET_RELU:
        if (alpha == 0) // This case and swish's are separate because 0 * inf is NaN.
            return visit([](float x) { return relu(x); });
        return visit([=](float x) { return leaky(x, alpha); });
    case PRIMLET_SWISH:
        if (alpha == 0)
            return visit([](float x) { return x * 0.5F; });
        return visit([=](float x) { return gated(x, logistic(x * alpha)); });
    case PRIMLET_GELU_ERF: return visit([](float x) { return gelu_erf(x); });
    case PRIMLET_GELU_TANH: return visit([](float x) { return gelu_tanh(x); });
    case PRIMLET_TANH: return visit([](float x) { return std::tanh(x); });
    case PRIMLET_LOGISTIC: return visit([](float x) { return logistic(x); });
    case PRIMLET_CLIP: return visit([=](float x) { return clip(x, alpha, beta); });
    case PRIMLET_EXP: return visit([](float x) { return std::exp(x); });
    case PRIMLET_LOG: return visit([](float x) { return std::log(x); });
    case PRIMLET_SQRT: return visit([](float x) { return std::sqrt(x); });
    case PRIMLET_ABS: return visit([](float x) { return std::fabs(x); });
    case PRIMLET_SQUARE: return visit([](float x) { return x * x; });
    case PRIMLET_HARDSIGMOID: return visit([=](float x) { return hardsigmoid(x, alpha, beta); });
    case PRIMLET_HARDSWISH: return visit([=](float x) { return gated(x, hardsigmoid(x, alpha, beta)); });
    case PRIMLET_MISH: return visit([](float x) { return mish(x); });
    case PRIMLET_ELU: return visit([=](float x) { return elu(x, alpha); });
    case PRIMLET_SOFTPLUS: return visit([=, inverse = 1 / alpha](float x) { return softplus(x, alpha, inverse); });
    default: return visit([=](float x) { return std::fma(x, alpha, beta); });
    }
}

/// Calls visit(f) with the function f(x, y) that `op` names. For sum, y is what dst held.
template <class Visit>
PRIMLET_DEVICE void with_combination(const primlet_post_op& op, Visit visit) {
    switch (op.function) {
    case PRIMLET_ADD: return visit([](float x, float y) { return x + y; });
    case PRIMLET_MUL: return visit([](float x, float y) { return x * y; });
    case PRIMLET_SUB: return visit([](float x, float y) { return x - y; });
    case PRIMLET_DIV: return visit([](float x, float y) { return x / y; });
    case PRIMLET_MIN: return visit([](float x, float y) { return min_or_nan(x, y); });
    case PRIMLET_MAX: return visit([](float x, float y) { return max_or_nan(x, y); });
    case PRIMLET_PRELU: return visit([](float x, float y) { return leaky(x, y); });
    default: return visit([alpha = op.alpha](float x, float y) { return alpha == 0 ? x : std::fma(y, alpha, x); });
    }
}

template <int Count>
PRIMLET_DEVICE pack<float, Count> activation(const primlet_post_op& op, pack<float, Count> x) {
    with_activation(op, [&](auto function) { for_each_of<Count>([&](int index) { x[index] = function(x[index]); }); });
    return x;
}

template <int Count>
PRIMLET_DEVICE pack<float, Count> combine(const primlet_post_op& op, pack<float, Count> x, pack<float, Count> y) {
    with_combination(
        op, [&](auto function) { for_each_of<Count>([&](int index) { x[index] = function(x[index], y[index]); }); });
    return x;
}

PRIMLET_DEVICE float activation(const primlet_post_op& op, float x) { return activation(op, pack<float, 1>{{x}})[0]; }

PRIMLET_DEVICE float combine(const primlet_post_op& op, float x, float y) {
    return combine(op, pack<float, 1>{{x}}, pack<float, 1>{{y}})[0];
}

} // namespace primlet::gpu
