// A window that slides over an image, as in convolution and pooling.
#pragma once

#include "core/arithmetic.hpp"
#include "core/image.hpp"
#include "core/request.hpp"

namespace primlet::core {

/// No stride, dilation, padding or count of taps is larger, so their products cannot overflow.
constexpr std::int64_t max_window_term = std::int64_t{1} << 24;

/// Tap t of output o reads input o * stride + t * dilation - padding, if that lies within the image.
struct window_axis {
    std::int64_t input = 1;
    std::int64_t output = 1;
    std::int64_t taps = 1;
    std::int64_t stride = 1;
    std::int64_t dilation = 1;
    std::int64_t padding = 0;
    std::int64_t padding_end = 0;

    /// From the first tap to the last.
    [[nodiscard]] std::int64_t span() const { return (taps - 1) * dilation + 1; }
    [[nodiscard]] std::int64_t input_of(std::int64_t place, std::int64_t tap) const {
        return place * stride + tap * dilation - padding;
    }

    /// The taps of one output that lie within the image.
    [[nodiscard]] range taps_inside(std::int64_t place) const { return inside(input_of(place, 0), dilation, taps); }

    /// The outputs for which one tap does.
    [[nodiscard]] range outputs_inside(std::int64_t tap) const { return inside(input_of(0, tap), stride, output); }

private:
    [[nodiscard]] range inside(std::int64_t first, std::int64_t step, std::int64_t count) const {
        const auto steps_to = [&](std::int64_t edge) {
            return edge <= first ? 0 : std::min(step == 1 ? edge - first : ceil_div(edge - first, step), count);
        };
        return {steps_to(0), steps_to(input)};
    }
};

using window = for_each_axis<window_axis>;

/// Refuses a src that is not [N, C] and one to three spatial axes, and returns how many it has.
int checked_spatial_rank(const tensor_desc& src);

/// Takes a list with an entry for each of so many axes, or one for all. Axes that the image lacks get `lowest`.
std::optional<for_each_axis<std::int64_t>> take_for_each_axis(request& wanted, primlet_option_key key, int axes,
                                                              std::int64_t lowest,
                                                              std::int64_t highest = max_window_term);

/// Takes the stride, the dilation and the padding. The sizes and the taps are left at 1.
window take_window(request& wanted, int axes, const for_each_axis<std::int64_t>& default_stride = {1, 1, 1});

} // namespace primlet::core
