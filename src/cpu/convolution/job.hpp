// One pass of a forward convolution: all that an algorithm plans from.
#pragma once

#include "core/ops/convolution.hpp"
#include "cpu/convolution/kernels.hpp"
#include "cpu/gemm/gemm.hpp"

namespace primlet::cpu::convolution {

struct job {
    const core::convolution_problem& problem; ///< Its axes may have negative padding, and no taps.
    const gemm::multiplier& gemm;
    const machine& host;
    const kernel_table& kernels;
    const std::byte* panels; ///< The packed matrix of each group. Only running reads it.
    std::int32_t src_zero_point;
    int threads;
};

/// One element of an image.
struct position {
    std::int64_t image;
    std::int64_t channel;
    core::for_each_axis<std::int64_t> pixel;
};

/// The pixels along the width from this one on, as rows, with their channels as columns.
inline tile line_at(const core::image& view, const position& at) {
    return tile{view.data, view.type, view.strides[2], view.channel_stride}.moved(
        at.image * view.batch_stride + at.channel * view.channel_stride + at.pixel[0] * view.strides[0] +
        at.pixel[1] * view.strides[1] + at.pixel[2] * view.strides[2]);
}

/// Whether the window moves within the first plane of the image.
inline bool is_flat(const core::window& axes) {
    return axes[0].taps == 1 && axes[0].output == 1 && axes[0].padding == 0;
}

/// The part of the image that these outputs read. It may be empty.
inline core::range inputs_of(const core::window_axis& axis, core::range outputs) {
    const std::int64_t first = std::clamp<std::int64_t>(axis.input_of(outputs.begin, 0), 0, axis.input);
    return {first, std::clamp(axis.input_of(outputs.end - 1, axis.taps - 1) + 1, first, axis.input)};
}

/// Calls visit(outputs, their taps inside the image) for each stretch of these outputs that share those taps: the
/// interior, and each single output at a border.
template <class Visit>
void for_each_stretch(const core::window_axis& axis, core::range outputs, Visit visit) {
    for (std::int64_t first = outputs.begin, end = 0; first < outputs.end; first = end) {
        const core::range taps = axis.taps_inside(first);
        end = taps.size() < axis.taps ? first + 1
              : axis.taps == 0        ? outputs.end
                                      : std::min(axis.outputs_inside(axis.taps - 1).end, outputs.end);
        visit(core::range{first, end}, taps);
    }
}

} // namespace primlet::cpu::convolution
