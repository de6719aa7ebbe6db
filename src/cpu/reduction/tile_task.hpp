// Reduces one tile of outputs in one task's scratch. It combines leaves in pairs, and repeats a tile whose sums or
// products have left the range of their type on the way.
#pragma once

#include "cpu/reduction/tile_reducer.hpp"
#include "cpu/runtime/float_mode.hpp"

#include <bit>
#include <cstring>

namespace primlet::cpu::reduction {

/// How many partial results a task holds at once: one for each level of pairs, and a first attempt's totals.
inline int stack_depth(std::int64_t leaves) {
    return static_cast<int>(std::bit_width(static_cast<std::uint64_t>(leaves))) + 2;
}

template <class Real>
class tile_task {
    using partial = partial_results<Real>;
    using rescaling = core::rescaling<Real>;

public:
    /// `memory` holds a reduction_workspace, and then the stack.
    tile_task(const core::reduction_problem& problem, const reduction_plan& plan, const isa& set, std::int64_t index,
              std::byte* memory)
        : problem_(problem), plan_(plan), stack_(memory + sizeof(reduction_workspace<Real>)),
          reducer_(problem, plan, set, index, *reinterpret_cast<reduction_workspace<Real>*>(memory)) {}

    static std::int64_t partial_bytes(const core::reduction_problem& problem, const reduction_plan& plan) {
        return partial::bytes(plan.partial_count(), has_indices(problem.algorithm));
    }

    void reduce_whole() { finish(reduce({0, plan_.leaves})); }

    /// Reduces one subtree into `result`, and returns whether it left the range.
    bool reduce_subtree(std::int64_t subtree, std::byte* result) {
        const std::int64_t first = subtree * plan_.leaves_per_subtree;
        const bool left_range = reduce({first, std::min(first + plan_.leaves_per_subtree, plan_.leaves)});
        if (is_product() && !left_range) {
            reducer_.begin(attempt::with_exponents);
            reducer_.split_exponents(at(0));
        }
        std::memcpy(result, at(0).values, partial_bytes(problem_, plan_));
        return left_range;
    }

    /// Finishes the tile from the results of all its subtrees, which follow each other.
    void join_subtrees(const std::byte* partials, bool left_range) {
        const std::int64_t bytes = partial_bytes(problem_, plan_);
        reducer_.begin(is_product() ? attempt::with_exponents : attempt::plain);
        const range_watch watch;
        combine_in_pairs(plan_.subtrees(), 0, [&](std::int64_t subtree, const partial& to) {
            std::memcpy(to.values, partials + subtree * bytes, bytes);
        });
        reducer_.fold_accumulators(at(0));
        finish(left_range || watch.has_left_range());
    }

private:
    [[nodiscard]] bool is_product() const { return problem_.algorithm == PRIMLET_REDUCE_PRODUCT; }

    [[nodiscard]] partial at(int depth) const {
        return partial::at(stack_ + depth * partial_bytes(problem_, plan_), plan_.partial_count());
    }

    /// Combines `count` leaves into at(base). Like a binary counter, it joins two subtrees as soon as they are the same
    /// size, so an aligned subtree gives the same bits when it is done apart.
    template <class Leaf>
    void combine_in_pairs(std::int64_t count, int base, Leaf leaf) const {
        int depth = base;
        for (std::int64_t index = 0; index < count; ++index) {
            leaf(index, at(depth++));
            for (int joins = index + 1 < count ? std::countr_one(static_cast<std::uint64_t>(index)) : depth - base - 1;
                 joins > 0; --joins, --depth)
                reducer_.combine(at(depth - 2), at(depth - 1));
        }
    }

    /// Reduces these leaves into at(base). If they are all the leaves, it also folds the accumulators.
    void reduce_as(attempt how, core::range leaves, int base) {
        reducer_.begin(how);
        combine_in_pairs(leaves.size(), base,
                         [&](std::int64_t leaf, const partial& to) { reducer_.reduce_leaf(leaves.begin + leaf, to); });
        if (leaves.size() == plan_.leaves)
            reducer_.fold_accumulators(at(base));
    }

    /// Reduces into at(0), and returns whether the first attempt left the range. A product is then repeated at once,
    /// since exponents change no bit of the outputs that had stayed in range.
    bool reduce(core::range leaves) {
        const range_watch watch;
        reduce_as(attempt::plain, leaves, 0);
        const bool left_range = watch.has_left_range();
        if (left_range && is_product())
            reduce_as(attempt::with_exponents, leaves, 0);
        return left_range;
    }

    void finish(bool left_range) {
        reducer_.finalise(at(0));
        const primlet_reduction algorithm = problem_.algorithm;
        const bool is_l2 = algorithm == PRIMLET_REDUCE_L2;
        if (left_range && (is_l2 || algorithm == PRIMLET_REDUCE_SUM || algorithm == PRIMLET_REDUCE_MEAN))
            repeat(attempt::shrunk, rescaling::exponent, [](Real result) { return !std::isfinite(result); });
        if (is_l2 || algorithm == PRIMLET_REDUCE_SUM_OF_SQUARES) {
            // Without an underflow, a result of 0 is exact. Any other tiny one is repeated even so, or its bits would
            // depend on its neighbours.
            const auto least =
                static_cast<Real>(is_l2 ? std::sqrt(rescaling::least_sound_squares) : rescaling::least_sound_squares);
            const Real exact = left_range ? -1 : 0;
            repeat(attempt::stretched, (is_l2 ? -1 : -2) * rescaling::exponent,
                   [=](Real result) { return (result < least) & (result != exact); });
        }
        reducer_.write(at(0));
    }

    /// Replaces the results that may have left the range with those of another attempt, times 2^exponent.
    template <class IsSuspect>
    void repeat(attempt how, int exponent, IsSuspect is_suspect) {
        Real* const results = at(0).values;
        if (std::count_if(results, results + reducer_.outputs(), is_suspect) == 0)
            return;
        reduce_as(how, {0, plan_.leaves}, 1);
        reducer_.finalise(at(1));
        std::transform(results, results + reducer_.outputs(), at(1).values, results, [&](Real first, Real second) {
            return is_suspect(first) ? std::ldexp(second, exponent) : first;
        });
    }

    const core::reduction_problem& problem_;
    const reduction_plan& plan_;
    std::byte* stack_;
    tile_reducer<Real> reducer_;
};

} // namespace primlet::cpu::reduction
