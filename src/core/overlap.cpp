#include "core/overlap.hpp"

#include <cstdlib>
#include <numeric>

namespace primlet::core {
namespace {

/// Decides whether sum(step[i] * x[i]) = target has a solution with 0 <= x[i] <= limit[i].
class bounded_sum {
public:
    void add(std::int64_t step, std::int64_t limit) {
        if (step == 0 || limit == 0)
            return;
        for (term& known : terms_)
            if (known.step == step) {
                known.limit += limit;
                return;
            }
        terms_.push_back({step, limit, 0, 0});
        for (int index = terms_.size() - 1; index > 0 && terms_[index - 1].step < step; --index)
            std::swap(terms_[index - 1], terms_[index]);
    }

    bool reaches(std::int64_t target) {
        std::int64_t reach = 0;
        std::int64_t divisor = 0;
        for (int index = terms_.size() - 1; index >= 0; --index) {
            term& current = terms_[index];
            current.reach = reach += current.step * current.limit;
            current.divisor = divisor = std::gcd(divisor, current.step);
        }
        return search(0, target);
    }

private:
    struct term {
        std::int64_t step;
        std::int64_t limit;
        std::int64_t reach;   ///< The largest sum of this term and the smaller ones.
        std::int64_t divisor; ///< What all such sums are multiples of.
    };

    // Largest step first: in the nested layouts that real programs use, that leaves one or two choices a level.
    bool search(int index, std::int64_t target) {
        if (target == 0)
            return true;
        if (index == terms_.size() || target < 0)
            return false;
        const term& current = terms_[index];
        if (target > current.reach || target % current.divisor != 0)
            return false;
        const std::int64_t smaller_reach = current.reach - current.step * current.limit;
        for (std::int64_t x = std::min(current.limit, target / current.step); x >= 0; --x) {
            const std::int64_t rest = target - x * current.step;
            if (rest > smaller_reach || --budget_ < 0)
                return false;
            if (search(index + 1, rest))
                return true;
        }
        return false;
    }

    fixed_vector<term, 2 * PRIMLET_MAX_RANK + 1> terms_;
    int budget_ = 1 << 16;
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

bool provably_overlaps_itself(const tensor& view) {
    if (view.empty() || strides_nest(view))
        return false;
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
        if (sum.reaches(target))
            return true;
    }
    return false;
}

bool provably_overlap(const tensor& a, const tensor& b) {
    if (a.empty() || b.empty() || address(a, a.end_byte) <= address(b, b.first_byte) ||
        address(b, b.end_byte) <= address(a, a.first_byte))
        return false;
    if (a.type.bits() == 4 || b.type.bits() == 4)
        return true; // Nibbles cannot be written apart, so such a tensor claims its whole span.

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
