// The problem that pooling and resampling both become: each pixel of dst combines a box of taps in src, and each side
// of that box follows from the pixel's place along one axis.
#pragma once

#include "core/backend.hpp"
#include "core/ops/pixel_operation.hpp"
#include "cpu/pooling/kernels.hpp"
#include "cpu/runtime/machine.hpp"

namespace primlet::cpu::pooling {

class axis_taps {
public:
    /// The taps of one output. Their first input is not read if there are none.
    [[nodiscard]] virtual taps of(std::int64_t place) const = 0;

    std::int64_t most_taps = 1; ///< It is at most the size of src, as is the distance that so many taps span.
    std::int64_t dilation = 1;
    double stride = 1; ///< How many inputs there are for each output.

protected:
    ~axis_taps() = default;
};

struct job {
    core::image_pair images;
    core::for_each_axis<const axis_taps*> axes;
    combination how; ///< It is not one of the long forms.
};

/// The images are not empty.
void execute(const job& wanted, const machine& host, const core::call& current);

/// What one task asks of scratch, at most.
std::int64_t workspace_bound(std::int64_t elements_in_image);

/// The same for a call, given its largest src.
std::size_t scratch_bound(const core::tensor_desc& src, int threads);

} // namespace primlet::cpu::pooling
