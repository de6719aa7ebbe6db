#include "core/ops/convolution.hpp"

#include "core/broadcast.hpp"
#include "core/ops/math_mode.hpp"
#include "core/ops/registry.hpp"

namespace primlet::core {
namespace {

/// Even with its padding, a pack of so many weights is far within max_size.
constexpr std::int64_t most_weights = std::int64_t{1} << 40;

/// A scalar, or a value for each channel.
image along_channels(const tensor* values) {
    return values == nullptr ? image{} : image{values->data, values->type, 0, values->broadcast_stride(1, 0), {}};
}

quantized_channels values_of(const arguments& args, primlet_slot owner) {
    return {along_channels(args.find(PRIMLET_ARG_SCALES + owner)),
            along_channels(args.find(PRIMLET_ARG_ZERO_POINTS + owner))};
}

} // namespace

convolution::convolution(primlet_op id, request& wanted)
    : operation(id), post_ops_(checked_post_ops(wanted.take_post_ops())), math_(take_math(wanted)),
      groups_(wanted.take_integer(PRIMLET_OPTION_CHANNEL_GROUPS, 1, 1, max_window_term)),
      src_(wanted, PRIMLET_ARG_SRC, 1), weights_(wanted, PRIMLET_ARG_WEIGHTS, 1), dst_(wanted, PRIMLET_ARG_DST, 1) {
    const tensor_desc src = wanted.take_input(PRIMLET_ARG_SRC);
    const int axes = checked_spatial_rank(src);
    axes_ = take_window(wanted, axes);
    if (is_transposed())
        output_padding_ = take_for_each_axis(wanted, PRIMLET_OPTION_OUTPUT_PADDING, axes, 0).value_or(output_padding_);

    add_parameter({.id = PRIMLET_ARG_SRC, .desc = src});
    add_parameter({.id = PRIMLET_ARG_WEIGHTS, .desc = wanted.take_input(PRIMLET_ARG_WEIGHTS), .packable = true});
    if (const auto bias = wanted.take_optional_input(PRIMLET_ARG_BIAS))
        add_parameter({.id = PRIMLET_ARG_BIAS, .desc = *bias, .follows_dst = true});
    for (int index = 0; index < post_ops_.size(); ++index)
        if (const primlet_slot own = PRIMLET_ARG_POST_OP + index; takes_operand(post_ops_[index].function))
            add_parameter({.id = own, .desc = wanted.take_input(own), .follows_dst = true, .in_place = true});
    for (const quantization* side : {&src_, &weights_, &dst_})
        for (const parameter& values : side->parameters()) {
            if (side->group(0) != 1)
                unsupported(slot{values.id}, " have groups of ", side->group(0), ", expected none");
            add_parameter(values);
        }
    add_output(PRIMLET_ARG_DST,
               wanted.take_output(PRIMLET_ARG_DST, src.type.bits() < 16 ? data_type{PRIMLET_F32} : src.type));
}

void convolution::check_weights(const dims& weights) const {
    const int rank = parameters()[0].desc.rank();
    if (weights.size() != rank)
        invalid("weights have shape ", weights, " and src has shape ", parameters()[0].desc.shape, ", expected ",
                is_transposed() ? "[IC, OC / groups" : "[OC, IC / groups", ", taps...] with ", rank, " axes");
    if (weights[0] != dynamic && weights[0] % groups_ != 0)
        invalid("weights have shape ", weights, " and groups is ", groups_, ", expected groups that divide their ",
                weights[0], is_transposed() ? " input" : " output", " channels");
    std::int64_t elements = 1;
    for (int axis = 0; axis < rank; ++axis) {
        if (axis >= 2 && weights[axis] != dynamic && (weights[axis] < 1 || weights[axis] > max_window_term))
            invalid("weights have shape ", weights, ", expected 1 to ", max_window_term, " taps along each axis");
        elements *= std::max<std::int64_t>(weights[axis], 1);
    }
    if (elements > most_weights / (weights[0] > 0 ? 1 : groups_))
        unsupported("weights have shape ", weights, ", expected at most ", most_weights, " elements");
}

std::int64_t convolution::checked_output_channels(const dims& src, const dims& weights) const {
    const std::int64_t over_groups = weights[1] == dynamic ? dynamic : weights[1] * groups_;
    const std::int64_t inputs = is_transposed() ? weights[0] : over_groups;
    if (!may_equal(src[1], inputs))
        invalid("src has shape ", src, ", expected ", inputs, " channels for weights of shape ", weights,
                " with groups = ", groups_);
    return is_transposed() ? over_groups : weights[0];
}

std::int64_t convolution::output_size(const dims& src, const dims& weights, int axis) const {
    if (src[axis] == 0)
        invalid("src has shape ", src, ", expected at least one pixel");
    if (src[axis] == dynamic || weights[axis] == dynamic)
        return dynamic;
    const int spatial = axis - src.size() + spatial_axes;
    window_axis own = axes_[spatial];
    own.taps = weights[axis];
    const std::int64_t padding = own.padding + own.padding_end;
    if (!is_transposed()) {
        if (src[axis] + padding < own.span())
            invalid("src has shape ", src, " and weights have shape ", weights, ", expected axis ", axis, " with its ",
                    padding, " of padding to hold a window of ", own.span());
        return (src[axis] + padding - own.span()) / own.stride + 1;
    }
    const int128 size = int128{src[axis] - 1} * own.stride + own.span() + output_padding_[spatial] - padding;
    if (size < 1 || size > max_size)
        invalid("src has shape ", src, " and weights have shape ", weights, ", expected a stride of ", own.stride,
                " and ", padding, " of padding to leave axis ", axis, " of dst a size from 1 to ", max_size);
    return static_cast<std::int64_t>(size);
}

dims convolution::infer(shape_source inputs, primlet_slot /*output*/) const {
    const dims& src = inputs[PRIMLET_ARG_SRC].shape;
    const dims& weights = inputs[PRIMLET_ARG_WEIGHTS].shape;
    check_weights(weights);
    dims result{src[0], checked_output_channels(src, weights)};
    for (int axis = 2; axis < src.size(); ++axis)
        result.push_back(output_size(src, weights, axis));

    const dims channels{result[1]};
    src_.check(inputs, {1});
    weights_.check(inputs, channels);
    dst_.check(inputs, channels);
    if (const tensor_desc* bias = inputs.find(PRIMLET_ARG_BIAS); bias != nullptr && !may_equal(bias->shape, channels))
        invalid("bias has shape ", bias->shape, ", expected ", channels);
    for (const parameter& input : parameters())
        if (input.in_place)
            if (const dims& shape = inputs[input.id].shape; !broadcasts_to(shape, result))
                invalid(slot{input.id}, " has shape ", shape, ", expected one that broadcasts to dst's ", result);
    return result;
}

filter convolution::filter_of(const tensor& weights) const {
    check_weights(weights.shape);
    const image axes = image_of(weights, weights.rank());
    const std::int64_t leading = weights.shape[0] / groups_;
    filter result{.data = weights.data,
                  .type = weights.type,
                  .groups = groups_,
                  .outputs = leading,
                  .inputs = weights.shape[1],
                  .taps = spatial_sizes(weights.shape),
                  .group_stride = leading * axes.batch_stride,
                  .output_stride = axes.batch_stride,
                  .input_stride = axes.channel_stride,
                  .tap_strides = axes.strides};
    if (is_transposed()) {
        std::swap(result.outputs, result.inputs);
        std::swap(result.output_stride, result.input_stride);
    }
    return result;
}

convolution_problem convolution::problem(const arguments& args) const {
    check_output(args, PRIMLET_ARG_DST);
    const tensor& src = args[PRIMLET_ARG_SRC];
    const tensor& dst = args[PRIMLET_ARG_DST];
    convolution_problem problem{.images = src.shape[0],
                                .axes = axes_,
                                .src = image_of(src, src.rank()),
                                .weights = filter_of(args[PRIMLET_ARG_WEIGHTS]),
                                .dst = image_of(dst, src.rank()),
                                .src_values = values_of(args, PRIMLET_ARG_SRC),
                                .weights_values = values_of(args, PRIMLET_ARG_WEIGHTS),
                                .packed = args.packed(),
                                .steps = {}};
    for (int axis = 0; axis < spatial_axes; ++axis) {
        problem.axes[axis].input = spatial_sizes(src.shape)[axis];
        problem.axes[axis].output = spatial_sizes(dst.shape)[axis];
        problem.axes[axis].taps = problem.weights.taps[axis];
    }

    if (const tensor* bias = args.find(PRIMLET_ARG_BIAS))
        problem.steps.push_back({{PRIMLET_ADD, 0, 0}, along_channels(bias)});
    for (int index = 0; index < post_ops_.size(); ++index) {
        const primlet_post_op& op = post_ops_[index];
        const tensor* operand = args.find(PRIMLET_ARG_POST_OP + index);
        if (op.function != PRIMLET_SUM)
            problem.steps.push_back({op, operand != nullptr ? image_of(*operand, src.rank()) : image{}});
        else if (op.alpha != 0) // Like BLAS's beta = 0, it must not read dst, which may hold NaN.
            problem.steps.push_back({op, problem.dst});
    }
    for (const parameter& values : dst_.parameters())
        problem.steps.push_back({{values.id < PRIMLET_ARG_ZERO_POINTS ? PRIMLET_DIV : PRIMLET_ADD, 0, 0},
                                 along_channels(&args[values.id])});
    return problem;
}

std::unique_ptr<operation> take_convolution(request& wanted) {
    return std::make_unique<convolution>(PRIMLET_OP_CONVOLUTION, wanted);
}

std::unique_ptr<operation> take_transposed_convolution(request& wanted) {
    return std::make_unique<convolution>(PRIMLET_OP_TRANSPOSED_CONVOLUTION, wanted);
}

} // namespace primlet::core
