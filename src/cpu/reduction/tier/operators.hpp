// What each reduction does to vectors. An operator has a `state`, which starts as none() and takes in elements with
// add(). append() joins a state to an earlier one, and combine() any two. `neutral` is an element that changes nothing.
#pragma once

#include "cpu/simd/raw.hpp"

namespace primlet::cpu::reduction::PRIMLET_TIER {

/// `Rule` has `neutral`, term(x) and combine(a, b).
template <class Real, class Rule>
struct value_operator : Rule {
    using state = vec<Real>;

    PRIMLET_INLINE static state none() { return state(Real{Rule::neutral}); }
    PRIMLET_INLINE static state start(vec<Real> x, vec<Real> /*position*/) { return Rule::term(x); }
    PRIMLET_INLINE static state add(state total, vec<Real> x, vec<Real> /*position*/) {
        return Rule::combine(total, Rule::term(x));
    }
    PRIMLET_INLINE static state append(state total, state later) { return Rule::combine(total, later); }
    PRIMLET_INLINE static state read(const Real* values, const Real* /*positions*/, std::int64_t index) {
        return load(values + index);
    }
    PRIMLET_INLINE static void write(state total, Real* values, Real* /*positions*/, std::int64_t index) {
        store(values + index, total);
    }
};

struct sum_rule {
    static constexpr float neutral = 0;
    PRIMLET_INLINE static auto term(auto x) { return x; }
    PRIMLET_INLINE static auto combine(auto a, auto b) { return a + b; }
};

struct magnitude_rule : sum_rule {
    PRIMLET_INLINE static auto term(auto x) { return xsimd::abs(x); }
};

struct square_rule : sum_rule {
    PRIMLET_INLINE static auto term(auto x) { return x * x; }
};

struct product_rule : sum_rule {
    static constexpr float neutral = 1;
    PRIMLET_INLINE static auto combine(auto a, auto b) { return a * b; }
};

template <bool Largest>
struct extreme_rule : sum_rule {
    static constexpr float neutral = Largest ? -__builtin_inff() : __builtin_inff();
    PRIMLET_INLINE static auto combine(auto a, auto b) { return Largest ? max_or_nan(b, a) : min_or_nan(b, a); }
};

/// A value and its position, or a significand and its exponent.
template <class Real>
struct located {
    vec<Real> value;
    vec<Real> position;
};

using cpu::PRIMLET_TIER::from_pairs;

template <int Distance, bool Second, class Real>
PRIMLET_INLINE located<Real> from_pairs(located<Real> a, located<Real> b) {
    return {from_pairs<Distance, Second>(a.value, b.value), from_pairs<Distance, Second>(a.position, b.position)};
}

template <class Real>
struct located_operator {
    using state = located<Real>;

    PRIMLET_INLINE static state read(const Real* values, const Real* positions, std::int64_t index) {
        return {load(values + index), load(positions + index)};
    }

    PRIMLET_INLINE static void write(state total, Real* values, Real* positions, std::int64_t index) {
        store(values + index, total.value);
        store(positions + index, total.position);
    }
};

/// A product whose significand stays in [1, 2), unless it is 0, infinite or NaN.
template <class Real>
struct exponent_operator : located_operator<Real> {
    using state = located<Real>;
    static constexpr float neutral = 1;

    PRIMLET_INLINE static state none() { return {vec<Real>(Real{1}), vec<Real>(Real{0})}; }

    PRIMLET_INLINE static state start(vec<Real> x, vec<Real> /*position*/) {
        constexpr bool is_f32 = sizeof(Real) == 4;
        constexpr int fraction_bits = is_f32 ? 23 : 52;
        constexpr Real bias = is_f32 ? 127 : 1023;
        using word = std::conditional_t<is_f32, std::uint32_t, std::uint64_t>;
        const vec<Real> zero(Real{0});
        const vec<Real> infinity(Real{__builtin_inff()});
        const vec<Real> whole(static_cast<Real>(word{1} << fraction_bits)); // Its last bit is worth 1.

        const auto is_subnormal = (x & infinity) == zero;
        const vec<Real> normal = xsimd::select(is_subnormal, x * whole, x);
        const vec<Real> power = normal & infinity;
        const vec<Real> field = (bits_as<vec<Real>>(bits_as<raw<word>>(power) >> fraction_bits) | whole) - whole;
        return {xsimd::select((power == zero) | (power == infinity), x, (normal ^ power) | vec<Real>(Real{1})),
                field - xsimd::select(is_subnormal, vec<Real>(bias + fraction_bits), vec<Real>(bias))};
    }

    PRIMLET_INLINE static state add(state total, vec<Real> x, vec<Real> position) {
        return combine(total, start(x, position));
    }
    PRIMLET_INLINE static state append(state total, state later) { return combine(total, later); }

    PRIMLET_INLINE static state combine(state a, state b) {
        const vec<Real> product = a.value * b.value;
        const vec<Real> exponent = a.position + b.position;
        const auto carries = xsimd::abs(product) >= vec<Real>(Real{2});
        return {xsimd::select(carries, product * Real{0.5}, product),
                xsimd::select(carries, exponent + Real{1}, exponent)};
    }
};

/// NaN beats every number, and the first position wins a tie.
template <class Real, bool Largest>
struct index_operator : located_operator<Real> {
    using state = located<Real>;
    static constexpr float neutral = extreme_rule<Largest>::neutral;

    PRIMLET_INLINE static state none() { return {vec<Real>(Real{neutral}), vec<Real>(Real{0})}; }
    PRIMLET_INLINE static state start(vec<Real> x, vec<Real> position) { return {x, position}; }

    /// Positions only rise here, so a tie keeps the old one.
    PRIMLET_INLINE static state add(state best, vec<Real> x, vec<Real> position) {
        return choose(holds(best.value, x), best, {x, position});
    }

    PRIMLET_INLINE static state append(state best, state later) { return add(best, later.value, later.position); }

    PRIMLET_INLINE static state combine(state a, state b) {
        const auto a_is_first = a.position <= b.position;
        const state first = choose(a_is_first, a, b);
        const state second = choose(a_is_first, b, a);
        return append(first, second);
    }

private:
    PRIMLET_INLINE static auto holds(vec<Real> best, vec<Real> x) {
        return (Largest ? x <= best : best <= x) | xsimd::isnan(best);
    }

    PRIMLET_INLINE static state choose(auto take_first, state a, state b) {
        return {xsimd::select(take_first, a.value, b.value), xsimd::select(take_first, a.position, b.position)};
    }
};

} // namespace primlet::cpu::reduction::PRIMLET_TIER
