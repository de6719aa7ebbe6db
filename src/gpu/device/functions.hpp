// Functions of one value. Each activation gives NaN for NaN, and its limit at either infinity.
#pragma once

#include "gpu/device/access.hpp"

namespace primlet::gpu {

PRIMLET_DEVICE float quick_exp(float x) { return quick_exp2(x * 1.44269504F); }
PRIMLET_DEVICE double quick_exp(double x) { return std::exp(x); }

PRIMLET_DEVICE float logistic(float x) {
    const float decay = std::exp(-std::fabs(x));
    return (x < 0 ? decay : 1) / (decay + 1);
}

/// A closed gate gives 0 even for an infinite x.
PRIMLET_DEVICE float gated(float x, float gate) { return gate == 0 ? 0 : x * gate; }

/// For the functions from PRIMLET_RELU to PRIMLET_LINEAR.
PRIMLET_DEVICE float activation(const primlet_post_op& op, float x) {
    switch (op.function) {
    case PRIMLET_RELU: return x < 0 ? gated(x, op.alpha) : x;
    case PRIMLET_GELU_ERF: return gated(x, 0.5F * std::erfc(x * -0.707106781F));
    // 0.5 (1 + tanh u) = logistic(2u), and 2u = sqrt(8 / pi) (x + 0.044715 x^3).
    case PRIMLET_GELU_TANH: return gated(x, logistic(x * std::fma(x * x, 0.0713548163F, 1.59576912F)));
    case PRIMLET_SWISH: return gated(x, op.alpha == 0 ? 0.5F : logistic(x * op.alpha));
    case PRIMLET_TANH: return std::tanh(x);
    case PRIMLET_LOGISTIC: return logistic(x);
    case PRIMLET_CLIP: return x < op.alpha ? op.alpha : x > op.beta ? op.beta : x;
    default: return std::fma(x, op.alpha, op.beta);
    }
}

} // namespace primlet::gpu
