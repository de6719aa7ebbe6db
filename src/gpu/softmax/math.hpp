// The arithmetic of softmax, on the elements that a thread holds and across its group.
#pragma once

#include "gpu/device/formats.hpp"
#include "gpu/device/functions.hpp"
#include "gpu/device/group.hpp"
#include "gpu/softmax/launch.hpp"

#include <cfloat>

namespace primlet::gpu {

/// What is kept of a row, or of a piece of one.
template <class Real>
struct statistic {
    Real max; ///< Finite, even for a row of all -inf. A NaN is passed over, and reaches the whole row through its sum.
    Real sum; ///< Going forward in the log form, less the max's own 1, beside which small terms would be lost.
};

/// A statistic of the elements that one thread has seen so far.
template <class Real, bool Backward>
class tally {
public:
    using members = group<1024>;
    static constexpr bool is_backward = Backward;

    PRIMLET_DEVICE explicit tally(primlet_softmax algorithm) : algorithm_(algorithm) {}

    /// It adds nothing to the sum.
    PRIMLET_DEVICE static Real filler() { return Backward ? 0 : -infinity(); }

    template <int Held>
    [[nodiscard]] PRIMLET_DEVICE Real max_with(const pack<Real, Held>& x) const {
        Real max = max_;
        for_each_of<Held>([&](int index) { max = std::fmax(max, x[index]); });
        return max;
    }

    PRIMLET_DEVICE static Real largest_of(const members& all, Real own) {
        return all.reduce(own, [](Real a, Real b) { return std::fmax(a, b); });
    }

    [[nodiscard]] PRIMLET_DEVICE Real max() const { return max_; }

    /// Before anything is added.
    PRIMLET_DEVICE void start_from(Real max) { max_ = max; }

    PRIMLET_DEVICE void raise_max(Real max) {
        if (max > max_) {
            sum_ = (sum_ + static_cast<Real>(maxima_)) * quick_exp(max_ - max);
            maxima_ = 0;
            max_ = max;
        }
    }

    /// Going forward, it takes the max off x, and in the plain form leaves its exponential.
    template <int Held>
    PRIMLET_DEVICE void add(pack<Real, Held>& x, const pack<Real, Held>& g) {
        pack<Real, 4> sums = pack<Real, 4>::of(0);
        if constexpr (Backward)
            for_each_of<Held>([&](int index) { sums[index % 4] += is_log() ? g[index] : g[index] * x[index]; });
        else if (is_log())
            for_each_of<Held>([&](int index) {
                const Real term = quick_exp(x[index] -= max_);
                if (x[index] == 0)
                    ++maxima_;
                else
                    sums[index % 4] += term;
            });
        else
            for_each_of<Held>([&](int index) { sums[index % 4] += x[index] = quick_exp(x[index] - max_); });
        sum_ += (sums[0] + sums[1]) + (sums[2] + sums[3]);
    }

    /// Adds every `step`th of some pieces, none of which has a larger max.
    PRIMLET_DEVICE void add(const statistic<Real>* pieces, std::int64_t count, int step) {
        double sum = 0;
        for (std::int64_t index = 0; index < count; index += step) {
            const statistic<Real> piece = pieces[index];
            const bool has_max = piece.max == max_;
            maxima_ += omits_max() && has_max ? 1 : 0;
            sum += (piece.sum + (omits_max() && !has_max ? 1 : 0)) * quick_exp(piece.max - max_);
        }
        sum_ += static_cast<Real>(sum);
    }

    /// The members must have the same max.
    [[nodiscard]] PRIMLET_DEVICE statistic<Real> total(const members& all) const {
        const auto add = [](Real a, Real b) { return a + b; };
        const Real sum = all.reduce(sum_, add);
        return {max_, omits_max() ? sum + (all.reduce(static_cast<Real>(maxima_), add) - 1) : sum};
    }

    /// The sum of total(), if this thread has added the elements of every member.
    [[nodiscard]] PRIMLET_DEVICE Real own_total() const {
        return omits_max() ? sum_ + static_cast<Real>(maxima_ - 1) : sum_;
    }

    /// What add() leaves of x, with the row's max.
    template <int Held>
    PRIMLET_DEVICE void shift(pack<Real, Held>& x, Real max) const {
        if (omits_max())
            for_each_of<Held>([&](int index) { x[index] -= max; });
        else if (!Backward)
            for_each_of<Held>([&](int index) { x[index] = quick_exp(x[index] - max); });
    }

    /// What results() needs of a row's sum.
    [[nodiscard]] PRIMLET_DEVICE Real term_for(Real sum) const {
        if (Backward)
            return sum;
        return is_log() ? std::log1p(sum) : sum == 0 && algorithm_ == PRIMLET_SOFTMAX_INF_AS_ZERO ? 0 : 1 / sum;
    }

    template <int Held>
    [[nodiscard]] PRIMLET_DEVICE pack<Real, Held> results(pack<Real, Held> x, const pack<Real, Held>& g,
                                                          Real term) const {
        if (Backward && is_log())
            for_each_of<Held>([&](int index) { x[index] = g[index] - quick_exp(x[index]) * term; });
        else if (Backward)
            for_each_of<Held>([&](int index) { x[index] *= g[index] - term; });
        else if (is_log())
            for_each_of<Held>([&](int index) { x[index] -= term; });
        else
            for_each_of<Held>([&](int index) { x[index] *= term; });
        return x;
    }

private:
    [[nodiscard]] PRIMLET_DEVICE bool is_log() const { return algorithm_ == PRIMLET_SOFTMAX_LOG; }
    [[nodiscard]] PRIMLET_DEVICE bool omits_max() const { return !Backward && is_log(); }

    primlet_softmax algorithm_;
    Real max_ = static_cast<Real>(sizeof(Real) == 4 ? -FLT_MAX : -DBL_MAX);
    Real sum_ = -0.0;
    int maxima_ = 0; ///< In the log form, terms of 1 that the sum leaves out.
};

/// The members of a group share the pieces of a row.
template <class Real, class Tally>
PRIMLET_DEVICE statistic<Real> merged(const softmax_args& args, const typename Tally::members& all, std::int64_t row,
                                      int members) {
    const auto* const pieces = static_cast<const statistic<Real>*>(args.statistics) + row * args.pieces + all.member();
    const std::int64_t count = row < args.row_count ? args.pieces - all.member() : 0;
    Tally whole{args.algorithm};
    Real max = whole.max();
    for (std::int64_t index = 0; index < count && !Tally::is_backward; index += members)
        max = std::fmax(max, pieces[index].max);
    if constexpr (!Tally::is_backward)
        whole.start_from(Tally::largest_of(all, max));
    whole.add(pieces, count, members);
    return whole.total(all);
}

template <class Real, class Tally>
PRIMLET_DEVICE statistic<Real> statistic_of(const softmax_args& args, const typename Tally::members& all,
                                            std::int64_t row, int members) {
    return args.merged != nullptr ? static_cast<const statistic<Real>*>(args.merged)[smaller(row, args.row_count - 1)]
                                  : merged<Real, Tally>(args, all, row, members);
}

} // namespace primlet::gpu
