#include "oracle/convolution.hpp"

#include "oracle/image.hpp"

#include <primlet/views.hpp>

#include <cmath>
#include <map>

namespace primlet::oracle {
namespace {

/// One of the scales or zero points of a tensor, which has one for all channels or one for each.
double value_of_channel(const const_view& values, std::int64_t channel, double absent) {
    return values ? value_for(values, {}, {channel}) : absent;
}

/// What Winograd's method may add to an output's error, as a share of the sum of its weights' magnitudes times the
/// largest input of its tile. That is four times the relative error which the mode allows on random data.
double winograd_error(const convolution_geometry& geometry, const product_inputs& inputs) {
    const dims weights = inputs.weights.tensor.shape();
    const bool is_depthwise = inputs.src.tensor.shape()[1] == geometry.groups;
    if (inputs.math == math_mode::strict || is_integer(inputs.src.tensor.type()) || weights.size() < 4 || is_depthwise)
        return 0;
    for (std::size_t axis = weights.size() - 4; axis < weights.size() - 2; ++axis) {
        // The outputs of a transposed layer that are a stride apart are a dense layer, with some of its taps.
        const std::int64_t stride = along(geometry.stride, axis, 1);
        const std::int64_t dilation = along(geometry.dilation, axis, 1);
        const std::int64_t step = stride / dilation;
        const std::int64_t taps = weights[axis + 2];
        if ((stride > 1 && !geometry.is_transposed) || stride % dilation != 0 || taps <= 2 * step || taps >= 4 * step)
            return 0;
    }
    return 4 * (inputs.math == math_mode::relaxed ? 3e-6 : 2e-5);
}

class element_check {
public:
    element_check(const convolution_geometry& geometry, const product_inputs& inputs, const quantized_view& dst)
        : geometry_(geometry), inputs_(inputs), src_(inputs.src.tensor), weights_(inputs.weights.tensor),
          src_shape_(inputs.src.tensor.shape()), src_strides_(inputs.src.tensor.strides()),
          weights_shape_(inputs.weights.tensor.shape()), weights_strides_(inputs.weights.tensor.strides()),
          group_inputs_(src_shape_[1] / geometry.groups), group_outputs_(dst.tensor.shape()[1] / geometry.groups),
          depth_(element_count(weights_shape_) / dst.tensor.shape()[1]), error_(product_error(inputs, depth_)),
          winograd_error_(winograd_error(geometry, inputs)), epilogue_(inputs, dst, src_shape_.size() - 2) {
        if (winograd_error_ > 0 && group_inputs_ > 0)
            peaks_.assign(element_count(src_shape_) / group_inputs_, -1);
    }

    /// About how many multiply-adds one output is worth.
    [[nodiscard]] double cost() const { return static_cast<double>(depth_ + (peaks_.empty() ? 100 : 300)); }

    mismatch operator()(const dims& index) { return epilogue_.compare(product(index), index); }

private:
    /// The input that a tap of an output reads along a spatial axis. It may lie outside the image, and is -1 if it
    /// falls between two inputs.
    [[nodiscard]] std::int64_t input_of(std::size_t axis, std::int64_t output, std::int64_t place) const {
        const std::int64_t stride = along(geometry_.stride, axis, 1);
        const std::int64_t shift = place * along(geometry_.dilation, axis, 1) - along(geometry_.padding, axis, 0);
        if (!geometry_.is_transposed)
            return output * stride + shift;
        return (output - shift) % stride == 0 ? (output - shift) / stride : -1;
    }

    /// Those of the group's first input channel.
    [[nodiscard]] std::vector<tap> taps_of(const dims& index) const {
        const std::int64_t first_input = index[1] / group_outputs_ * group_inputs_;
        std::vector<tap> taps{{index[0] * src_strides_[0] + first_input * src_strides_[1],
                               geometry_.is_transposed
                                   ? first_input * weights_strides_[0] + index[1] % group_outputs_ * weights_strides_[1]
                                   : index[1] * weights_strides_[0]}};
        std::vector<tap> inside;
        for (std::size_t axis = 2; axis < index.size(); ++axis) {
            inside.clear();
            for (std::int64_t place = 0; place < weights_shape_[axis]; ++place)
                if (const std::int64_t input = input_of(axis - 2, index[axis], place);
                    input >= 0 && input < src_shape_[axis])
                    inside.push_back({input * src_strides_[axis], place * weights_strides_[axis]});
            taps = crossed(taps, inside);
        }
        return taps;
    }

    estimate product(const dims& index) {
        const double src_zero = value_of_channel(inputs_.src.values.zero_points, 0, 0);
        const double weights_zero = value_of_channel(inputs_.weights.values.zero_points, index[1], 0);
        const double scale = value_of_channel(inputs_.src.values.scales, 0, 1) *
                             value_of_channel(inputs_.weights.values.scales, index[1], 1);
        const std::int64_t weights_step = weights_strides_[geometry_.is_transposed ? 0 : 1];
        double sum = 0;
        double magnitude = 0;
        for (const tap& first : taps_of(index))
            for (std::int64_t channel = 0; channel < group_inputs_; ++channel) {
                const double term = (src_[first.src_offset + channel * src_strides_[1]] - src_zero) *
                                    (weights_[first.weights_offset + channel * weights_step] - weights_zero);
                sum += term;
                magnitude += std::abs(term);
            }
        if (!std::isfinite(magnitude)) // An infinite term makes the result exact.
            return {sum * scale, 0};
        const double of_tile = peaks_.empty() ? 0 : tile_peak(index) * weights_magnitude(index[1], weights_zero);
        return {sum * scale, (error_ * magnitude + winograd_error_ * of_tile) * std::abs(scale)};
    }

    /// Of all the finite weights of an output channel, since Winograd's method mixes in those over the padding too.
    double weights_magnitude(std::int64_t output, double zero_point) {
        const auto [known, is_new] = weights_magnitudes_.try_emplace(output, 0);
        if (!is_new)
            return known->second;
        const const_view& all = inputs_.weights.tensor;
        const const_view own = geometry_.is_transposed
                                   ? slice(slice(all, 0, output / group_outputs_ * group_inputs_, group_inputs_), 1,
                                           output % group_outputs_, 1)
                                   : slice(all, 0, output, 1);
        const element_reader elements{own};
        walker place{own, own.shape()};
        for (std::int64_t left = depth_; left > 0; --left, place.advance())
            if (const double weight = elements[place.offset()]; std::isfinite(weight))
                known->second += std::abs(weight - zero_point);
        return known->second;
    }

    /// The largest finite input of the group in any tile of 8x8 that holds this output's window.
    double tile_peak(const dims& index) {
        const std::int64_t group = index[1] / group_outputs_;
        // The second offset of these taps numbers the pixels.
        std::vector<tap> pixels{
            {index[0] * src_strides_[0] + group * group_inputs_ * src_strides_[1], index[0] + group * src_shape_[0]}};
        std::int64_t count = src_shape_[0] * geometry_.groups;
        for (std::size_t axis = 2; axis < index.size(); count *= src_shape_[axis++]) {
            const bool is_tiled = axis + 2 >= index.size();
            const std::int64_t padding = along(geometry_.padding, axis - 2, 0);
            const std::int64_t middle = geometry_.is_transposed
                                            ? (index[axis] + padding) / along(geometry_.stride, axis - 2, 1) - 1
                                            : index[axis] - padding + 1;
            std::vector<tap> near;
            for (std::int64_t input = is_tiled ? std::max<std::int64_t>(middle - 6, 0) : 0;
                 input < src_shape_[axis] && (!is_tiled || input <= middle + 6); ++input)
                near.push_back({input * src_strides_[axis], input * count});
            pixels = crossed(pixels, near);
        }
        float largest = 0;
        for (const tap& pixel : pixels) {
            float& peak = peaks_[pixel.weights_offset];
            if (peak < 0)
                peak = pixel_peak(pixel.src_offset);
            largest = std::max(largest, peak);
        }
        return largest;
    }

    [[nodiscard]] float pixel_peak(std::int64_t offset) const {
        double peak = 0;
        for (std::int64_t channel = 0; channel < group_inputs_; ++channel)
            if (const double value = src_[offset + channel * src_strides_[1]]; std::isfinite(value))
                peak = std::max(peak, std::abs(value));
        return static_cast<float>(peak);
    }

    const convolution_geometry& geometry_;
    const product_inputs& inputs_;
    element_reader src_;
    element_reader weights_;
    dims src_shape_;
    dims src_strides_;
    dims weights_shape_;
    dims weights_strides_;
    std::int64_t group_inputs_;
    std::int64_t group_outputs_;
    std::int64_t depth_;
    double error_;
    double winograd_error_;
    epilogue epilogue_;
    std::vector<float> peaks_; ///< For each pixel of each group, or -1 until it is needed. Empty without Winograd.
    std::map<std::int64_t, double> weights_magnitudes_;
};

} // namespace

dims convolved_shape(const convolution_geometry& geometry, const dims& src, const dims& weights) {
    dims dst{src[0], geometry.is_transposed ? weights[1] * geometry.groups : weights[0]};
    for (std::size_t axis = 0; axis + 2 < src.size(); ++axis) {
        const std::int64_t input = src[axis + 2];
        const std::int64_t stride = along(geometry.stride, axis, 1);
        const std::int64_t span = span_of(weights[axis + 2], along(geometry.dilation, axis, 1));
        const std::int64_t before = along(geometry.padding, axis, 0);
        const std::int64_t padding = before + along(geometry.padding_end, axis, before);
        if (geometry.is_transposed)
            dst.push_back((input - 1) * stride + span - padding + along(geometry.output_padding, axis, 0));
        else
            dst.push_back(input + padding < span ? 0 : (input + padding - span) / stride + 1);
    }
    return dst;
}

mismatch check_convolution(const convolution_geometry& geometry, const product_inputs& inputs,
                           const quantized_view& dst, double budget) {
    const dims expected = convolved_shape(geometry, inputs.src.tensor.shape(), inputs.weights.tensor.shape());
    if (dst.tensor.shape() != expected)
        return "dst is " + to_text(dst.tensor.shape()) + ", expected " + to_text(expected);
    if (element_count(expected) == 0)
        return {};
    element_check check{geometry, inputs, dst};
    return check_elements(dst.tensor, std::max(budget / check.cost(), 64.0), std::ref(check));
}

} // namespace primlet::oracle
