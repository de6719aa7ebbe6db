// What each reduction does to elements. A `state` starts as none(). append() joins one to an earlier one, and
// combine() any two. The algorithms that differ only in a step on each element share an operator, and so a kernel.
#pragma once

#include "gpu/device/formats.hpp"
#include "gpu/reduction/launch.hpp"

namespace primlet::gpu {

/// The result for a total of all the inputs.
template <class Real>
PRIMLET_DEVICE Real finished(const reduction_args& args, Real total) {
    if (args.algorithm == PRIMLET_REDUCE_MEAN)
        return total / static_cast<Real>(args.mean_count);
    return args.algorithm == PRIMLET_REDUCE_L2 ? std::sqrt(total) : total;
}

/// Clears or flips the sign bit, in one instruction whichever it is.
template <class Real>
class sign_change {
public:
    PRIMLET_DEVICE sign_change(bool clears, bool flips)
        : kept_(clears ? ~sign : ~bits{0}), flipped_(flips ? sign : 0) {}
    PRIMLET_DEVICE Real operator()(Real x) const { return bits_as<Real>((bits_as<bits>(x) & kept_) ^ flipped_); }

private:
    using bits = word_of<sizeof(Real)>;
    static constexpr bits sign = bits{1} << (8 * sizeof(Real) - 1);

    bits kept_;
    bits flipped_;
};

template <class Real>
struct sum_operator {
    using state = Real;

    PRIMLET_DEVICE explicit sum_operator(const reduction_args& /*args*/) {}

    PRIMLET_DEVICE static Real neutral() { return 0; }
    PRIMLET_DEVICE static state none() { return 0; }
    PRIMLET_DEVICE static state start(Real x, int /*place*/) { return x; }
    PRIMLET_DEVICE static state append(state a, state b) { return a + b; }
    PRIMLET_DEVICE static state combine(state a, state b) { return a + b; }
    PRIMLET_DEVICE static Real value(state total) { return total; }
};

/// Any sum: of the elements, their magnitudes or their squares.
template <class Real>
struct norm_operator : sum_operator<Real> {
    PRIMLET_DEVICE explicit norm_operator(const reduction_args& args)
        : sum_operator<Real>(args), sign(!args.takes_partials && args.algorithm == PRIMLET_REDUCE_L1, false),
          squares(!args.takes_partials && args.algorithm >= PRIMLET_REDUCE_L2) {}

    [[nodiscard]] PRIMLET_DEVICE Real start(Real x, int /*place*/) const { return squares ? x * x : sign(x); }

    sign_change<Real> sign;
    bool squares;
};

/// It keeps the exponent apart, so that no partial product overflows or underflows.
template <class Real>
struct product_operator {
    struct state {
        Real significand;
        std::make_signed_t<word_of<sizeof(Real)>> exponent;
    };

    PRIMLET_DEVICE explicit product_operator(const reduction_args& /*args*/) {}

    PRIMLET_DEVICE static Real neutral() { return 1; }
    PRIMLET_DEVICE static state none() { return {1, 0}; }
    PRIMLET_DEVICE static state start(Real x, int /*place*/) {
        int exponent = 0;
        const Real significand = std::frexp(x, &exponent);
        return {significand, exponent};
    }
    PRIMLET_DEVICE static state append(state a, state b) {
        const Real product = a.significand * b.significand;
        const bool borrows = std::fabs(product) < Real{0.5};
        return {borrows ? 2 * product : product, a.exponent + b.exponent - (borrows ? 1 : 0)};
    }
    PRIMLET_DEVICE static state combine(state a, state b) { return append(a, b); }
    PRIMLET_DEVICE static Real value(state total) { return total.significand; }
};

/// Finds the largest, of the negated elements for a minimum. NaN beats every number.
template <class Real>
struct extreme_operator {
    using state = Real;

    PRIMLET_DEVICE explicit extreme_operator(const reduction_args& args)
        : sign(false, args.algorithm == PRIMLET_REDUCE_MIN || args.algorithm == PRIMLET_REDUCE_ARGMIN) {}

    PRIMLET_DEVICE static bool holds(Real best, Real x) { return x <= best || is_nan(best); }

    [[nodiscard]] PRIMLET_DEVICE Real neutral() const { return sign(none()); }
    PRIMLET_DEVICE static state none() { return -infinity(); }
    [[nodiscard]] PRIMLET_DEVICE state start(Real x, int /*place*/) const { return sign(x); }
    PRIMLET_DEVICE static state append(state a, state b) { return holds(a, b) ? a : b; }
    PRIMLET_DEVICE static state combine(state a, state b) { return append(a, b); }
    [[nodiscard]] PRIMLET_DEVICE Real value(state best) const { return sign(best); }

    sign_change<Real> sign;
};

/// The first place wins a tie.
template <class Real>
struct index_operator : extreme_operator<Real> {
    using extreme = extreme_operator<Real>;

    struct state {
        Real value;
        std::make_signed_t<word_of<sizeof(Real)>> place; ///< In the leaf.
    };

    PRIMLET_DEVICE explicit index_operator(const reduction_args& args) : extreme(args) {}

    PRIMLET_DEVICE static state none() { return {extreme::none(), 0}; }
    [[nodiscard]] PRIMLET_DEVICE state start(Real x, int place) const { return {this->sign(x), place}; }
    PRIMLET_DEVICE static state append(state a, state b) {
        const bool stays = extreme::holds(a.value, b.value);
        return {stays ? a.value : b.value, stays ? a.place : b.place};
    }
    PRIMLET_DEVICE static state combine(state a, state b) { return a.place <= b.place ? append(a, b) : append(b, a); }
    [[nodiscard]] PRIMLET_DEVICE Real value(state best) const { return this->sign(best.value); }
};

} // namespace primlet::gpu
