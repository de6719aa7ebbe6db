// What the kernels for strips and those for a few rows both do to scores and results.
#pragma once

#include "cpu/attention/kernels.hpp"
#include "cpu/eltwise/functions.hpp"

namespace primlet::cpu::attention::PRIMLET_TIER {

constexpr float minus_infinity = -__builtin_inff();

/// Where a max starts. It is finite, so that a query with no key has weights of 0 rather than NaN.
constexpr float least_max = -__FLT_MAX__;

/// `total`, or NaN where x is not finite.
PRIMLET_INLINE vfloat nan_unless_finite(vfloat x, vfloat total) { return mul_add(x, vfloat(0.0F), total); }

/// A score that has overflowed to -inf would pass for a hidden one. As NaN, it gets its row redone.
PRIMLET_INLINE vfloat checked(vfloat scores) { return nan_unless_finite(scores, scores); }

/// Turns products into scores. `Lanes` says whose they are, with of_keys(array), of_rows(array), mask(block) and
/// keys().
template <class Lanes>
PRIMLET_INLINE vfloat score_of(vfloat product, const score_terms& terms, const Lanes& own) {
    vfloat score = product;
    if (terms.key_scales != nullptr)
        score *= own.of_keys(terms.key_scales);
    if (terms.soft_cap != 0)
        score = cpu::PRIMLET_TIER::tanh(checked(score) * (1 / terms.soft_cap)) * terms.soft_cap;
    if (terms.slopes != nullptr)
        score = mul_add(own.of_rows(terms.slopes),
                        (own.of_rows(terms.positions) - (own.keys() + terms.first_key)) | vfloat(-0.0F), score);
    if (terms.mask.values == nullptr) {
        score = checked(score);
    } else {
        const vfloat mask = own.mask(terms.mask);
        score = xsimd::select(mask == vfloat(terms.mask.is_boolean ? 0 : minus_infinity), vfloat(minus_infinity),
                              checked(terms.mask.is_boolean ? score : score + mask));
    }
    if (terms.begins != nullptr)
        score = xsimd::select((own.keys() >= own.of_rows(terms.begins)) & (own.keys() < own.of_rows(terms.ends)), score,
                              vfloat(minus_infinity));
    return score;
}

/// Whether score_of does more than check the keys that all rows see.
PRIMLET_INLINE bool changes_all(const score_terms& terms) {
    return terms.key_scales != nullptr || terms.soft_cap != 0 || terms.slopes != nullptr ||
           terms.mask.values != nullptr;
}

/// A block's weights are summed in four classes, by their key's number. It does not matter which class comes first, so
/// hidden keys at either end change no bit.
template <class Classes>
PRIMLET_INLINE auto sum_of_classes(const Classes& sums) {
    return (sums[0] + sums[2]) + (sums[1] + sums[3]);
}

/// What makes the results so far and those of one more block fit the larger of their maxes.
struct merge_factors {
    PRIMLET_INLINE static merge_factors of(vfloat& max, vfloat block_max) {
        const vfloat earlier_max = max;
        max = max_or_second(block_max, earlier_max);
        return {quick_exp(earlier_max - max), quick_exp(block_max - max)};
    }
    [[nodiscard]] PRIMLET_INLINE vfloat merged(vfloat total, vfloat part) const {
        return mul_add(total, of_total, part * of_part);
    }

    vfloat of_total;
    vfloat of_part;
};

/// Tracks whether each lane has only seen finite values. As integers, the magnitudes of infinity and NaN are the
/// largest.
struct finite_check {
    PRIMLET_INLINE void take(vfloat x) {
        const vint magnitude = bits_as<vint>(x) & INT32_MAX;
        largest = magnitude > largest ? magnitude : largest;
    }
    [[nodiscard]] PRIMLET_INLINE auto passed(float limit = __FLT_MAX__) const {
        return bits_as<vfloat>(largest) <= vfloat(limit);
    }

    vint largest{};
};

/// Divides totals by their sums, and tracks whether each lane's quotients are finite.
class divider {
public:
    PRIMLET_INLINE explicit divider(vfloat sum)
        : inverse_(xsimd::select(sum == vfloat(0.0F), sum, vfloat(1.0F) / sum)) {}

    /// Hidden keys may change the sign of a total of zero, so zero is added to it.
    PRIMLET_INLINE vfloat divided(vfloat total) {
        const vfloat quotient = (total + 0.0F) * inverse_;
        check_.take(quotient);
        return quotient;
    }

    [[nodiscard]] PRIMLET_INLINE auto is_within(float largest) const { return check_.passed(largest); }

private:
    vfloat inverse_;
    finite_check check_;
};

} // namespace primlet::cpu::attention::PRIMLET_TIER
