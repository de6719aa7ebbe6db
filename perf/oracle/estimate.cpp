#include "oracle/estimate.hpp"

#include "oracle/formats.hpp"
#include "oracle/tensor.hpp"

#include <algorithm>
#include <cmath>
#include <numbers>
#include <sstream>
#include <utility>

namespace primlet::oracle {
namespace {

struct error_tally {
    double worst_fraction = 0;
    double squared_errors = 0;
    double squared_values = 0;
};

thread_local error_tally tally;

double logistic(double x) { return 1 / (1 + std::exp(-x)); }

/// A closed gate gives 0, which is the limit at infinity.
double gated(double x, double gate) { return gate == 0 ? 0 : x * gate; }

/// log(1 + exp(x)), without overflow.
double softplus(double x) { return std::max(x, 0.0) + std::log1p(std::exp(-std::abs(x))); }

double hardsigmoid(double x, double slope, double offset) {
    return std::isnan(x) ? x : std::clamp(gated(x, slope) + offset, 0.0, 1.0);
}

estimate activation(double y, double steepest_slope, const estimate& x) {
    return {y, steepest_slope * x.tolerance + 8 * epsilon * std::max(1.0, std::abs(y))};
}

/// A function that rises or falls from x - tolerance to x + tolerance, and is computed within so many ULP.
template <class Function>
estimate monotonic(Function function, const estimate& x, double ulps) {
    const double y = function(x.value);
    const double spread =
        std::max(std::abs(function(x.value + x.tolerance) - y), std::abs(function(x.value - x.tolerance) - y));
    return {y, std::isfinite(y) ? spread + ulps * ulp(f32, y) : 0};
}

/// a + b, where either may have been rounded once, and the sum is.
estimate rounded_sum(double a, double b, double inherited) {
    return {a + b, inherited + 2 * epsilon * (std::abs(a) + std::abs(b))};
}

} // namespace

estimate estimate::stored_as(data_type type) const {
    if (is_open)
        return *this;
    if (is_integer(type) || bits_of(type) == 8) {
        const double low = rounded(type, value - tolerance);
        const double high = rounded(type, value + tolerance);
        return {(low + high) / 2, (high - low) / 2};
    }
    const double rounding = ulp(type, bits_of(type) == 16 ? value : 0);
    return {value, tolerance + rounding, largest_finite(type)};
}

mismatch estimate::compare(const char* tensor, const dims& index, double actual) const {
    if (is_open)
        return {};
    if (const double error = std::abs(actual - value); std::isfinite(error)) {
        tally.worst_fraction = std::max(tally.worst_fraction, tolerance > 0 ? error / tolerance : 0);
        tally.squared_errors += error * error;
        tally.squared_values += value * value;
    }
    const bool may_overflow = std::abs(value) + tolerance > largest && actual == std::copysign(INFINITY, value);
    if (std::isfinite(value) ? std::abs(actual - value) <= tolerance || may_overflow
                             : actual == value || (std::isnan(value) && std::isnan(actual)))
        return {};
    std::ostringstream text;
    text.precision(9);
    text << tensor << " at [" << to_text(index) << "] is " << actual << ", expected " << value;
    text.precision(2);
    text << " within " << tolerance;
    return text.str();
}

measured_error take_measured_error() {
    const error_tally seen = std::exchange(tally, {});
    return {seen.worst_fraction, seen.squared_values > 0 ? std::sqrt(seen.squared_errors / seen.squared_values) : 0};
}

estimate apply(const primlet_post_op& op, estimate x, double operand) {
    const double alpha = op.alpha;
    const double v = x.value;
    if (x.is_open || ((op.function == PRIMLET_LOG || op.function == PRIMLET_SQRT) && std::abs(v) < x.tolerance))
        return {.is_open = true};
    switch (op.function) {
    case PRIMLET_RELU: {
        const double y = v <= 0 ? gated(v, alpha) : v;
        return {y, std::max(1.0, std::abs(alpha)) * x.tolerance + epsilon * std::abs(y)};
    }
    case PRIMLET_GELU_ERF: return activation(gated(v, std::erfc(-v / std::numbers::sqrt2) / 2), 1.13, x);
    case PRIMLET_GELU_TANH:
        return activation(gated(v, logistic(std::sqrt(8 / std::numbers::pi) * (v + 0.044715 * v * v * v))), 1.13, x);
    case PRIMLET_SWISH: return activation(gated(v, logistic(gated(v, alpha))), 1.1, x);
    case PRIMLET_TANH: return activation(std::tanh(v), 1, x);
    case PRIMLET_LOGISTIC: return activation(logistic(v), 0.25, x);
    case PRIMLET_CLIP: return {std::clamp<double>(v, op.alpha, op.beta), x.tolerance};
    case PRIMLET_LINEAR: return rounded_sum(alpha * v, op.beta, std::abs(alpha) * x.tolerance);
    case PRIMLET_SUM: return rounded_sum(v, gated(operand, alpha), x.tolerance);
    case PRIMLET_ADD: return rounded_sum(v, operand, x.tolerance);
    case PRIMLET_MUL: return rounded_sum(v * operand, 0, std::abs(operand) * x.tolerance);
    case PRIMLET_SUB: return rounded_sum(v, -operand, x.tolerance);
    case PRIMLET_DIV: return rounded_sum(v / operand, 0, x.tolerance / std::abs(operand));
    case PRIMLET_MIN: return {std::isnan(operand) ? operand : std::min(v, operand), x.tolerance};
    case PRIMLET_MAX: return {std::isnan(operand) ? operand : std::max(v, operand), x.tolerance};
    case PRIMLET_EXP: return monotonic([](double at) { return std::exp(at); }, x, 4);
    case PRIMLET_LOG: return monotonic([](double at) { return std::log(at); }, x, 4);
    case PRIMLET_SQRT: return monotonic([](double at) { return std::sqrt(at); }, x, 0.5);
    case PRIMLET_ABS: return {std::abs(v), x.tolerance};
    case PRIMLET_SQUARE: return monotonic([](double at) { return at * at; }, x, 0.5);
    case PRIMLET_HARDSIGMOID: return activation(hardsigmoid(v, alpha, op.beta), std::abs(alpha), x);
    case PRIMLET_HARDSWISH: return activation(gated(v, hardsigmoid(v, alpha, op.beta)), 2 + std::abs(op.beta), x);
    case PRIMLET_MISH: return activation(gated(v, std::tanh(softplus(v))), 1.1, x);
    case PRIMLET_ELU: return activation(v > 0 ? v : alpha * std::expm1(v), std::max(1.0, std::abs(alpha)), x);
    case PRIMLET_SOFTPLUS: return activation(softplus(alpha * v) / alpha, 1, x);
    case PRIMLET_PRELU:
        return v > x.tolerance
                   ? estimate{v, x.tolerance}
                   : rounded_sum(v > 0 ? v : v * operand, 0, std::max(1.0, std::abs(operand)) * x.tolerance);
    default: throw std::logic_error("the oracle does not know this function");
    }
}

} // namespace primlet::oracle
