#include "core/overlap.hpp"

#include "core/arithmetic.hpp"

#include <cstdlib>
#include <numeric>
#include <utility>

namespace primlet::core {
namespace {

/// The x in [0, modulus) with value * x = 1 (mod modulus), by Euclid's algorithm. The two have no common factor.
std::int64_t inverse_of(std::int64_t value, std::int64_t modulus) {
    std::int64_t inverse = 0;
    std::int64_t next_inverse = 1;
    for (std::int64_t rest = modulus, next_rest = value % modulus; next_rest != 0;) {
        const std::int64_t quotient = rest / next_rest;
        inverse = std::exchange(next_inverse, inverse - quotient * next_inverse);
        rest = std::exchange(next_rest, rest - quotient * next_rest);
    }
    return (inverse + modulus) % modulus;
}

/// Decides whether sum(step[i] * x[i]) = target has a solution with 0 <= x[i] <= limit[i].
///
/// It cuts the terms into the larger and the smaller ones, and tries each way to share the target between the two.
/// Where axes nest, some cut leaves only one or two ways, because the smaller terms reach less than one larger step.
class bounded_sum {
public:
    void add(std::int64_t step, std::int64_t limit) {
        if (step == 0 || limit == 0)
            return;
        terms_.push_back({step, limit});
        for (int index = terms_.size() - 1; index > 0 && terms_[index - 1].step > step; --index)
            std::swap(terms_[index - 1], terms_[index]);
    }

    overlap reaches(std::int64_t target) {
        merge_terms();
        const bool is_reached = search(0, terms_.size(), target);
        return is_reached ? overlap::certain : budget_ < 0 ? overlap::undecided : overlap::none;
    }

private:
    struct term {
        std::int64_t step;
        std::int64_t limit;
    };

    /// The sums of some terms are multiples of `divisor`, up to `reach`.
    struct sums {
        std::int64_t reach = 0;
        std::int64_t divisor = 0;

        [[nodiscard]] sums with(term other) const {
            return {reach + other.step * other.limit, std::gcd(divisor, other.step)};
        }
    };

    /// What the smaller terms may contribute to a target: `count` values from `first` on.
    struct shares {
        std::int64_t first = 0;
        std::int64_t spacing = 0;
        std::int64_t count = 0;
    };

    /// A term that fills the gaps of a multiple of itself makes one term with it.
    void merge_terms() {
        int kept = 0;
        for (const term next : terms_) {
            term* const filler = std::find_if(terms_.begin(), terms_.begin() + kept, [&](term known) {
                return next.step <= known.step * (known.limit + 1) && next.step % known.step == 0;
            });
            if (filler != terms_.begin() + kept)
                filler->limit += next.step / filler->step * next.limit;
            else
                terms_[kept++] = next;
        }
        while (terms_.size() > kept)
            terms_.pop_back();
    }

    /// A share is a multiple of small.divisor, and leaves a multiple of large.divisor.
    static shares shares_of(std::int64_t target, sums small, sums large) {
        const std::int64_t common = std::gcd(small.divisor, large.divisor);
        const std::int64_t period = large.divisor / common;
        const auto phase = static_cast<std::int64_t>(int128{target / common % period} *
                                                     inverse_of(small.divisor / common, period) % period);
        const std::int64_t least = ceil_div(std::max<std::int64_t>(target - large.reach, 0), small.divisor);
        const std::int64_t most = std::min(small.reach, target) / small.divisor;
        const std::int64_t first = least + ((phase - least) % period + period) % period;
        if (first > most)
            return {};
        const std::int64_t count = (most - first) / period + 1;
        return {first * small.divisor, count > 1 ? period * small.divisor : 0, count};
    }

    /// Over the terms in [begin, end).
    bool search(int begin, int end, std::int64_t target) {
        if (target <= 0 || begin == end)
            return target == 0;
        std::array<sums, 2 * PRIMLET_MAX_RANK + 2> from{};
        for (int index = end - 1; index >= begin; --index)
            from[index] = from[index + 1].with(terms_[index]);
        if (target > from[begin].reach || target % from[begin].divisor != 0)
            return false;
        if (end - begin == 1)
            return true;

        int best_cut = 0;
        shares best{.count = INT64_MAX};
        sums before;
        for (int cut = begin + 1; cut < end && best.count > 1; ++cut) {
            before = before.with(terms_[cut - 1]);
            if (const shares own = shares_of(target, before, from[cut]); own.count < best.count)
                best = own, best_cut = cut;
        }
        for (std::int64_t share = best.first; best.count > 0 && --budget_ >= 0; --best.count, share += best.spacing)
            if (search(begin, best_cut, share) && search(best_cut, end, target - share))
                return true;
        return false;
    }

    fixed_vector<term, 2 * PRIMLET_MAX_RANK + 1> terms_;
    int budget_ = 1 << 14;
};

/// Whether the strides nest: each is larger than all that the smaller ones reach.
bool strides_nest(const tensor& view) {
    for (int axis = 0; axis < view.rank(); ++axis) {
        const std::int64_t stride = std::abs(view.strides[axis]);
        std::int64_t reach = 0;
        for (int other = 0; other < view.rank(); ++other)
            if (other != axis && std::abs(view.strides[other]) <= stride)
                reach += std::abs(view.strides[other]) * (view.shape[other] - 1);
        if (view.shape[axis] > 1 && stride <= reach)
            return false;
    }
    return true;
}

std::uintptr_t address(const tensor& view, std::int64_t offset) {
    return reinterpret_cast<std::uintptr_t>(view.data) + offset;
}

} // namespace

overlap overlap_within(const tensor& view) {
    if (view.empty() || strides_nest(view))
        return overlap::none;
    // Two indices collide if their difference d has sum(stride[i] * d[i]) = 0. Each axis takes a turn as the first
    // with a difference, which can be taken as positive; the later ones lie in [-(n - 1), n - 1].
    for (int first = 0; first < view.rank(); ++first) {
        if (view.shape[first] == 1)
            continue;
        bounded_sum sum;
        sum.add(std::abs(view.strides[first]), view.shape[first] - 2);
        std::int64_t target = -std::abs(view.strides[first]);
        for (int axis = first + 1; axis < view.rank(); ++axis) {
            sum.add(std::abs(view.strides[axis]), 2 * (view.shape[axis] - 1));
            target += std::abs(view.strides[axis]) * (view.shape[axis] - 1);
        }
        if (const overlap found = sum.reaches(target); found != overlap::none)
            return found;
    }
    return overlap::none;
}

overlap overlap_between(const tensor& a, const tensor& b) {
    if (a.empty() || b.empty() || address(a, a.end_byte) <= address(b, b.first_byte) ||
        address(b, b.end_byte) <= address(a, a.first_byte))
        return overlap::none;
    if (a.type.bits() == 4 || b.type.bits() == 4 || a.type.has_blocks() || b.type.has_blocks())
        return overlap::certain; // Such elements cannot be written apart, so the tensor claims its whole span.

    // Count up from a's first byte and down from b's last: they meet if the steps add up to the distance.
    bounded_sum sum;
    for (const tensor* view : {&a, &b})
        for (int axis = 0; axis < view->rank(); ++axis)
            sum.add(std::abs(view->strides[axis]) * view->type.bytes(), view->shape[axis] - 1);
    sum.add(1, a.type.bytes() + b.type.bytes() - 2);
    return sum.reaches(static_cast<std::int64_t>(address(b, b.end_byte - 1) - address(a, a.first_byte)));
}

bool same_elements(const tensor& a, const tensor& b) {
    return a.data == b.data && a.type.bits() == b.type.bits() && a.shape == b.shape && a.strides == b.strides;
}

} // namespace primlet::core
