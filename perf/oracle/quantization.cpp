#include "oracle/quantization.hpp"

#include <cmath>
#include <map>
#include <utility>

namespace primlet::oracle {
namespace {

dims ones(std::size_t rank) { return std::vector<std::int64_t>(rank, 1); }

dims group_of(const dims& groups, dims index) {
    for (std::size_t axis = 0; axis < groups.size(); ++axis)
        index[axis] /= groups[axis];
    return index;
}

/// The elements that share a scale with this one.
std::vector<double> group_around(const const_view& src, const quantized_view& dst, dims index) {
    const dims shape = src.shape();
    const dims scale_strides = broadcast_strides(dst.values.scales, shape);
    const auto sharing = [&](std::size_t axis) {
        return scale_strides[axis] == 0 ? shape[axis] : dst.groups.empty() ? 1 : dst.groups[axis];
    };
    const std::size_t axis = shape.size() - (sharing(shape.size() - 1) > 1 ? 1 : 2);
    const element_reader elements{src};
    std::vector<double> group;
    const std::int64_t first = index[axis] - index[axis] % sharing(axis);
    for (index[axis] = first; index[axis] < std::min(first + sharing(axis), shape[axis]); ++index[axis])
        group.push_back(elements[offset_of(index, src.strides())]);
    return group;
}

/// How one group is quantised.
struct code_grid {
    data_type type;
    double scale;
    double zero_point;

    [[nodiscard]] double code_of(double value) const {
        return rounded(type, rounded(f32, rounded(f32, value / scale) + zero_point));
    }

    [[nodiscard]] double squared_error(const std::vector<double>& group) const {
        double sum = 0;
        for (const double value : group)
            sum += std::pow(value - scale * (code_of(value) - zero_point), 2);
        return sum;
    }
};

code_grid stored_grid(const quantized_view& dst, const dims& index) {
    return {dst.tensor.type(), value_for(dst.values.scales, dst.groups, index),
            dst.values.zero_points ? value_for(dst.values.zero_points, dst.groups, index) : 0};
}

/// What the recipe `range` gives.
code_grid covering_grid(const quantized_view& dst, const std::vector<double>& group) {
    double least = 0;
    double most = 0;
    for (const double value : group) {
        least = std::isnan(value) ? value : std::min(least, value);
        most = std::isnan(value) ? value : std::max(most, value);
    }
    const data_type type = dst.tensor.type();
    const double steps = (1 << bits_of(type)) - 1;
    const const_view& zero_points = dst.values.zero_points;
    const double half_range =
        zero_points ? rounded(f32, rounded(f32, most / 2) - rounded(f32, least / 2)) : std::max(most, -least);
    const double exact_scale = rounded(f32, half_range / (steps / 2));
    const double nearest = rounded(dst.values.scales.type(), exact_scale);
    const bool clips = rounded(f32, nearest * (steps / 2 + (zero_points ? 0.25 : 0.5))) < half_range;
    const double scale = half_range == 0 ? 1 : nearest + (clips ? ulp(dst.values.scales.type(), nearest) : 0);
    if (!zero_points || !std::isfinite(scale))
        return {type, scale, 0};
    return {type, scale,
            std::nearbyint(rounded(f32, rounded(type, -1000) + std::min(steps, rounded(f32, -least / scale))))};
}

mismatch check_code(const const_view& src, const quantized_view& dst, const dims& index) {
    return estimate{stored_grid(dst, index).code_of(value_for(src, {}, index))}.compare(
        "dst", index, value_for(dst.tensor, {}, index));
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
    const dims place = group_of(groups, index);
    return element_reader{values}[offset_of(place, broadcast_strides(values, place))];
}

mismatch check_quantize(const const_view& src, const quantized_view& dst, double samples) {
    const dims scale_strides = broadcast_strides(dst.values.scales, src.shape());
    std::map<std::int64_t, code_grid> grids; // By the offset of their scales, since many samples share a long group.
    return check_elements(src, samples, [&](const dims& index) -> mismatch {
        const auto [place, is_new] = grids.try_emplace(offset_of(group_of(dst.groups, index), scale_strides));
        if (is_new)
            place->second = covering_grid(dst, group_around(src, dst, index));
        const code_grid& expected = place->second;
        const code_grid stored = stored_grid(dst, index);
        if (mismatch found = estimate{expected.scale}.compare("the scale", index, stored.scale))
            return found;
        if (!std::isfinite(expected.scale)) // It makes the whole group NaN, whatever the codes.
            return {};
        if (mismatch found = estimate{expected.zero_point}.compare("the zero point", index, stored.zero_point))
            return found;
        return check_code(src, dst, index);
    });
}

mismatch check_least_error(const const_view& src, const quantized_view& dst, double samples) {
    return check_elements(src, samples, [&](const dims& index) -> mismatch {
        const std::vector<double> group = group_around(src, dst, index);
        const code_grid covering = covering_grid(dst, group);
        const code_grid stored = stored_grid(dst, index);
        if (!std::isfinite(covering.scale))
            return estimate{covering.scale}.compare("the scale", index, stored.scale);
        // The library compares errors in f32, where an element's is uncertain by some 2^-15 steps.
        const double doubt = 0x1p-14 * covering.scale * std::sqrt(static_cast<double>(group.size()));
        if (!(std::sqrt(stored.squared_error(group)) <= 1.0001 * std::sqrt(covering.squared_error(group)) + doubt))
            return "the group at [" + to_text(index) + "] has more error than its range would give";
        return check_code(src, dst, index);
    });
}

} // namespace primlet::oracle
