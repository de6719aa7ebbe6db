#include "core/ops/pooling.hpp"

#include "core/ops/registry.hpp"

namespace primlet::core {

pooling::pooling(request& wanted)
    : pixel_operation(wanted, PRIMLET_OP_POOLING),
      algorithm_(static_cast<primlet_pooling>(
          wanted.take_integer(PRIMLET_OPTION_ALGORITHM, PRIMLET_POOL_MAX, 1, PRIMLET_POOL_AVERAGE_WITH_PADDING))),
      ceil_mode_(wanted.take_integer(PRIMLET_OPTION_CEIL_MODE, 0, 0, 1) != 0) {
    if (const auto outputs = take_for_each_axis(wanted, PRIMLET_OPTION_OUTPUT_SIZE, spatial_rank(), 1, max_size)) {
        adapt_to(wanted, *outputs);
    } else if (const auto taps = take_for_each_axis(wanted, PRIMLET_OPTION_WINDOW, spatial_rank(), 1)) {
        axes_ = take_window(wanted, spatial_rank(), *taps);
        for (int axis = 0; axis < spatial_axes; ++axis)
            axes_[axis].taps = (*taps)[axis];
    } else {
        invalid("options 'window' and 'output_size' are both missing, expected one of them");
    }
    take_dst(wanted);
}

void pooling::adapt_to(request& wanted, const for_each_axis<std::int64_t>& outputs) {
    for (const primlet_option_key key : {PRIMLET_OPTION_WINDOW, PRIMLET_OPTION_STRIDE, PRIMLET_OPTION_DILATION,
                                         PRIMLET_OPTION_PADDING, PRIMLET_OPTION_PADDING_END, PRIMLET_OPTION_CEIL_MODE})
        if (key == PRIMLET_OPTION_CEIL_MODE ? ceil_mode_ : !wanted.take_list(key).empty())
            invalid(option_name(key), " is given with option 'output_size', expected only one of them");
    is_adaptive_ = true;
    for (int axis = 0; axis < spatial_axes; ++axis)
        axes_[axis].output = outputs[axis];
}

std::int64_t pooling::output_size(const dims& src, int axis, int spatial) const {
    const window_axis& own = axes_[spatial];
    if (is_adaptive_ || src[axis] == dynamic)
        return is_adaptive_ ? own.output : dynamic;
    const std::int64_t padded = own.padding + src[axis] + own.padding_end;
    const std::int64_t room = padded - own.span() + (ceil_mode_ ? own.stride - 1 : 0);
    if (room < 0)
        invalid("src has shape ", src, ", which has ", padded, " pixels along axis ", axis,
                " with its padding; expected at least ", padded - room, " for a window that spans ", own.span());
    const std::int64_t last = room / own.stride;
    return ceil_mode_ && own.input_of(last, 0) >= src[axis] ? last : last + 1;
}

pooling_problem pooling::problem(const arguments& args) const {
    pooling_problem problem{algorithm_, is_adaptive_, images(args), axes_};
    for (int axis = 0; axis < spatial_axes; ++axis) {
        problem.axes[axis].input = problem.images.inputs[axis];
        problem.axes[axis].output = problem.images.outputs[axis];
    }
    return problem;
}

std::unique_ptr<operation> take_pooling(request& wanted) { return std::make_unique<pooling>(wanted); }

} // namespace primlet::core
