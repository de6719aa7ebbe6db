// A transposed convolution as several forward ones, which multiply no zeros. The outputs that lie a stride apart form a
// phase. They all meet the same taps, and slide those over src in reverse, one pixel at a time.
#pragma once

#include "core/ops/convolution.hpp"

namespace primlet::cpu::convolution {

class phases {
public:
    /// A forward convolution is its own single phase.
    phases(const core::convolution& op, const core::filter& weights);

    /// How many sets of taps there are. Set 0 has the most taps.
    [[nodiscard]] std::int64_t sets() const { return sets_[0] * sets_[1] * sets_[2]; }
    [[nodiscard]] const core::for_each_axis<std::int64_t>& sets_by_axis() const { return sets_; }
    [[nodiscard]] core::filter taps_of(std::int64_t set, core::filter weights) const;

    /// Calls visit(forward problem, its set of taps) for each phase. A phase that meets no tap has a depth of 0.
    template <class Visit>
    void for_each(const core::convolution_problem& whole, Visit visit) const {
        if (!is_transposed_)
            return visit(whole, 0);
        const auto count = [&](int axis) { return std::min(whole.axes[axis].stride, whole.axes[axis].output); };
        for (std::int64_t depth = 0; depth < count(0); ++depth)
            for (std::int64_t row = 0; row < count(1); ++row)
                for (std::int64_t column = 0; column < count(2); ++column) {
                    core::convolution_problem own = whole;
                    const std::int64_t set = narrow(own, {depth, row, column});
                    visit(own, set);
                }
    }

private:
    /// Restates the problem as the phase that starts at this output, and returns its set.
    std::int64_t narrow(core::convolution_problem& problem, const core::for_each_axis<std::int64_t>& first) const;

    bool is_transposed_;
    core::for_each_axis<std::int64_t> tap_steps_{1, 1, 1}; ///< From one tap of a set to the next.
    core::for_each_axis<std::int64_t> sets_{1, 1, 1};
};

} // namespace primlet::cpu::convolution
