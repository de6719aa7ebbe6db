#include "core/ops/resampling.hpp"

#include "core/ops/registry.hpp"
#include "core/ops/window.hpp"

#include <cmath>

namespace primlet::core {

resampling::resampling(request& wanted)
    : pixel_operation(wanted, PRIMLET_OP_RESAMPLING),
      algorithm_(static_cast<primlet_resampling>(
          wanted.take_integer(PRIMLET_OPTION_ALGORITHM, PRIMLET_RESAMPLE_NEAREST, 1, PRIMLET_RESAMPLE_LINEAR))),
      coordinates_(static_cast<primlet_coordinates>(wanted.take_integer(
          PRIMLET_OPTION_COORDINATES, PRIMLET_COORDINATES_HALF_PIXEL, 1, PRIMLET_COORDINATES_ASYMMETRIC))),
      outputs_(take_for_each_axis(wanted, PRIMLET_OPTION_OUTPUT_SIZE, spatial_rank(), 1, max_size)) {
    const auto factors = wanted.take_real_list(PRIMLET_OPTION_SCALE_FACTOR);
    if (factors.empty() != outputs_.has_value())
        invalid("options 'output_size' and 'scale_factor' are both ", factors.empty() ? "missing" : "given",
                ", expected one of them");
    const int axes = spatial_rank();
    if (factors.size() > 1 && factors.size() != axes)
        invalid("option 'scale_factor' has ", factors.size(), " entries, expected one, or one for each of src's ", axes,
                " spatial axes");
    for (int axis = 0; axis < axes && !factors.empty(); ++axis) {
        const double factor = factors[axis % factors.size()];
        if (!std::isfinite(factor) || factor <= 0)
            invalid("option 'scale_factor' has the entry ", factor, ", expected a finite number above 0");
        factors_[axis - axes + spatial_axes] = factor;
    }
    take_dst(wanted);
}

std::int64_t resampling::output_size(const dims& src, int axis, int spatial) const {
    if (outputs_)
        return (*outputs_)[spatial];
    if (src[axis] == dynamic)
        return dynamic;
    const double size = std::floor(static_cast<double>(src[axis]) * factors_[spatial]);
    if (size < 1 || size > static_cast<double>(max_size))
        invalid("src has shape ", src, ", which a scale factor of ", factors_[spatial], " gives ", size,
                " pixels along axis ", axis, "; expected 1 to ", max_size);
    return static_cast<std::int64_t>(size);
}

resampling_problem resampling::problem(const arguments& args) const {
    resampling_problem problem{algorithm_, images(args), {}};
    const double centre = coordinates_ == PRIMLET_COORDINATES_HALF_PIXEL ? 0.5 : 0;
    for (int axis = 0; axis < spatial_axes; ++axis) {
        const std::int64_t input = problem.images.inputs[axis];
        const auto inputs = static_cast<double>(input);
        const auto outputs = static_cast<double>(problem.images.outputs[axis]);
        if (coordinates_ == PRIMLET_COORDINATES_ALIGN_CORNERS)
            problem.axes[axis] = {input, inputs - 1, std::max(outputs - 1, 1.0), 0, 0.5};
        else
            problem.axes[axis] = {input, outputs_ ? inputs : 1, outputs_ ? outputs : factors_[axis], centre, 0};
    }
    return problem;
}

std::unique_ptr<operation> take_resampling(request& wanted) { return std::make_unique<resampling>(wanted); }

} // namespace primlet::core
