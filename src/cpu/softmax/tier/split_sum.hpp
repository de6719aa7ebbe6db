// Beside the 1 that a row's max adds to its sum, small terms are lost, and the max's log-softmax would become 0. So the
// log form counts the maxes apart. Each function here also takes the plain vector that the other forms add up.
#pragma once

#include "cpu/simd/math.hpp"

namespace primlet::cpu::softmax::PRIMLET_TIER {

template <class Real>
struct split_sum {
    using vector = vec<Real>;

    split_sum() = default;
    PRIMLET_INLINE explicit split_sum(Real both) : others(both), maxes(both) {}
    PRIMLET_INLINE split_sum(vector of_others, vector of_maxes) : others(of_others), maxes(of_maxes) {}

    /// Returns the term exp(x - max).
    PRIMLET_INLINE static split_sum of(vector below_max) {
        const vector zero(Real{0});
        const auto is_max = below_max == zero;
        return {xsimd::select(is_max, zero, quick_exp(below_max)), xsimd::select(is_max, vector(Real{1}), zero)};
    }

    PRIMLET_INLINE split_sum operator+(split_sum more) const { return {others + more.others, maxes + more.maxes}; }
    PRIMLET_INLINE void operator+=(split_sum more) { *this = *this + more; }

    vector others;
    vector maxes;
};

/// Clears the lanes that are not kept.
template <class Mask, class Vector>
PRIMLET_INLINE Vector only_where(Mask kept, Vector sum) {
    return xsimd::select(kept, sum, Vector(0));
}

template <class Mask, class Real>
PRIMLET_INLINE split_sum<Real> only_where(Mask kept, split_sum<Real> sum) {
    return {only_where(kept, sum.others), only_where(kept, sum.maxes)};
}

/// See row_statistics::sums.
template <class Vector>
PRIMLET_INLINE Vector as_statistic(Vector sum) {
    return sum;
}

template <class Real>
PRIMLET_INLINE vec<Real> as_statistic(split_sum<Real> sum) {
    return sum.others + (sum.maxes - Real{1});
}

/// Lane i gets the statistic of the combined lanes of rows[i].
template <int Width, class Vector>
PRIMLET_INLINE Vector fold_statistics(Vector* rows, auto combine) {
    return fold_rows<Width>(rows, combine);
}

template <int Width, class Real>
PRIMLET_INLINE vec<Real> fold_statistics(split_sum<Real>* rows, auto combine) {
    vec<Real> others[Width];
    vec<Real> maxes[Width];
    for_each_of<Width>([&](int row) { others[row] = rows[row].others, maxes[row] = rows[row].maxes; });
    return as_statistic(split_sum<Real>{fold_rows<Width>(others, combine), fold_rows<Width>(maxes, combine)});
}

} // namespace primlet::cpu::softmax::PRIMLET_TIER
