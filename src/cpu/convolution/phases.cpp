#include "cpu/convolution/phases.hpp"

#include <numeric>

namespace primlet::cpu::convolution {
namespace {

using std::int64_t;

/// Keeps every `step`-th pixel along an axis, from `first` on.
void thin(core::image& view, int axis, int64_t first, int64_t step, int64_t count) {
    view.data += first * view.strides[axis] * view.type.bytes();
    view.strides[axis] = count > 1 ? view.strides[axis] * step : 0;
}

} // namespace

phases::phases(const core::convolution& op, const core::filter& weights) : is_transposed_(op.is_transposed()) {
    for (int axis = 0; is_transposed_ && axis < core::spatial_axes; ++axis) {
        const core::window_axis& own = op.axes()[axis];
        tap_steps_[axis] = own.stride / std::gcd(own.stride, own.dilation);
        sets_[axis] = std::min(tap_steps_[axis], weights.taps[axis]);
    }
}

core::filter phases::taps_of(int64_t set, core::filter weights) const {
    for (int axis = core::spatial_axes - 1; is_transposed_ && axis >= 0; set /= sets_[axis--]) {
        const int64_t first = set % sets_[axis];
        const int64_t taps = core::ceil_div(weights.taps[axis] - first, tap_steps_[axis]);
        weights.data += (first + (taps - 1) * tap_steps_[axis]) * weights.tap_strides[axis] * weights.type.bytes();
        weights.tap_strides[axis] *= taps > 1 ? -tap_steps_[axis] : 0;
        weights.taps[axis] = taps;
    }
    return weights;
}

int64_t phases::narrow(core::convolution_problem& problem, const core::for_each_axis<int64_t>& first) const {
    int64_t set = 0;
    bool has_taps = true;
    for (int axis = 0; axis < core::spatial_axes; ++axis) {
        const core::window_axis whole = problem.axes[axis];
        const int64_t outputs = core::ceil_div(whole.output - first[axis], whole.stride);
        thin(problem.dst, axis, first[axis], whole.stride, outputs);
        for (core::convolution_step& step : problem.steps)
            thin(step.operand, axis, first[axis], whole.stride, outputs);

        // The first output meets a tap if this is a whole number of strides, which is then the input that it reads.
        const auto reach = [&](int64_t tap) { return first[axis] + whole.padding - tap * whole.dilation; };
        int64_t tap = 0;
        while (tap < sets_[axis] && reach(tap) % whole.stride != 0)
            ++tap;
        has_taps &= tap < sets_[axis];
        set = set * sets_[axis] + tap;
        const int64_t taps = core::ceil_div(whole.taps - tap, tap_steps_[axis]);
        problem.axes[axis] = {.input = whole.input,
                              .output = outputs,
                              .taps = taps,
                              .dilation = whole.dilation * tap_steps_[axis] / whole.stride,
                              .padding = -reach(tap + (taps - 1) * tap_steps_[axis]) / whole.stride};
    }
    if (has_taps) {
        problem.weights = taps_of(set, problem.weights);
        return set;
    }
    for (int axis = 0; axis < core::spatial_axes; ++axis) {
        problem.axes[axis] = {.output = problem.axes[axis].output, .taps = 0};
        problem.weights.taps[axis] = 0;
    }
    return 0;
}

} // namespace primlet::cpu::convolution
