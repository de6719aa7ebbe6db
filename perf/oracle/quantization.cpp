#include "oracle/quantization.hpp"

#include <cmath>
#include <utility>

namespace primlet::oracle {
namespace {

dims ones(std::size_t rank) { return std::vector<std::int64_t>(rank, 1); }

/// The least and the most of 0 and the elements that share a scale with this one.
std::pair<double, double> range_around(const const_view& src, const quantized_view& dst, dims index) {
    const dims shape = src.shape();
    const dims scale_strides = broadcast_strides(dst.values.scales, shape);
    const auto sharing = [&](std::size_t axis) {
        return scale_strides[axis] == 0 ? shape[axis] : dst.groups.empty() ? 1 : dst.groups[axis];
    };
    const std::size_t axis = shape.size() - (sharing(shape.size() - 1) > 1 ? 1 : 2);
    const element_reader elements{src};
    std::pair<double, double> range{};
    const std::int64_t first = index[axis] - index[axis] % sharing(axis);
    for (index[axis] = first; index[axis] < std::min(first + sharing(axis), shape[axis]); ++index[axis]) {
        const double value = elements[offset_of(index, src.strides())];
        range = std::isnan(value) ? std::pair{value, value}
                                  : std::pair{std::min(range.first, value), std::max(range.second, value)};
    }
    return range;
}

} // namespace

line_reader::line_reader(const const_view& values, const dims& groups, std::size_t rank, std::size_t axis)
    : groups_(ones(rank)), strides_(groups_) {
    if (!values)
        return;
    elements_.emplace(values);
    for (std::size_t own = 0; own < groups.size(); ++own)
        groups_[rank - groups.size() + own] = groups[own];
    strides_ = broadcast_strides(values, groups_);
    step_ = std::exchange(strides_[axis], 0);
    group_ = step_ == 0 ? INT64_MAX : groups_[axis];
}

std::int64_t line_reader::start_of(const dims& index) const {
    std::int64_t offset = 0;
    for (std::size_t axis = 0; axis < index.size(); ++axis)
        offset += index[axis] / groups_[axis] * strides_[axis];
    return offset;
}

double value_for(const const_view& values, const dims& groups, const dims& index) {
    dims place = index;
    for (std::size_t axis = 0; axis < groups.size(); ++axis)
        place[axis] /= groups[axis];
    return element_reader{values}[offset_of(place, broadcast_strides(values, place))];
}

mismatch check_quantize(const const_view& src, const quantized_view& dst, double samples) {
    const data_type type = dst.tensor.type();
    const double steps = (1 << bits_of(type)) - 1;
    const const_view& zero_points = dst.values.zero_points;
    return check_elements(src, samples, [&](const dims& index) -> mismatch {
        const auto [least, most] = range_around(src, dst, index);
        const double half_range =
            zero_points ? rounded(f32, rounded(f32, most / 2) - rounded(f32, least / 2)) : std::max(most, -least);
        const double exact_scale = rounded(f32, half_range / (steps / 2));
        const double nearest = rounded(dst.values.scales.type(), exact_scale);
        const bool clips = rounded(f32, nearest * (steps / 2 + (zero_points ? 0.25 : 0.5))) < half_range;
        const double scale = half_range == 0 ? 1 : nearest + (clips ? ulp(dst.values.scales.type(), nearest) : 0);
        if (mismatch found =
                estimate{scale}.compare("the scale", index, value_for(dst.values.scales, dst.groups, index)))
            return found;
        if (!std::isfinite(scale)) // It makes the whole group NaN, whatever the codes.
            return {};

        double zero_point = 0;
        if (zero_points) {
            zero_point =
                std::nearbyint(rounded(f32, rounded(type, -1000) + std::min(steps, rounded(f32, -least / scale))));
            if (mismatch found =
                    estimate{zero_point}.compare("the zero point", index, value_for(zero_points, dst.groups, index)))
                return found;
        }
        const double code = rounded(f32, rounded(f32, value_for(src, {}, index) / scale) + zero_point);
        return estimate{rounded(type, code)}.compare("dst", index, value_for(dst.tensor, {}, index));
    });
}

} // namespace primlet::oracle
