#include "oracle/resampling.hpp"

#include "oracle/image.hpp"
#include "oracle/sampling.hpp"

#include <cmath>

namespace primlet::oracle {
namespace {

/// Where the centres of dst's pixels lie along one spatial axis of src, whose own centres are the integers.
struct axis_map {
    /// It divides last, so that a centre which lies exactly on an integer or a half comes out exactly.
    [[nodiscard]] double coordinate(std::int64_t output) const {
        const auto place = static_cast<double>(output);
        if (kind == coordinate_map::align_corners)
            return outputs == 1 ? 0 : place * (inputs - 1) / (outputs - 1);
        const double half = kind == coordinate_map::half_pixel ? 0.5 : 0;
        return (factor != 0 ? (place + half) / factor : (place + half) * inputs / outputs) - half;
    }

    [[nodiscard]] std::int64_t nearest(std::int64_t output) const {
        const double place = std::floor(coordinate(output) + (kind == coordinate_map::asymmetric ? 0 : 0.5));
        return static_cast<std::int64_t>(std::min(place, inputs - 1));
    }

    coordinate_map kind;
    double inputs;
    double outputs;
    double factor; ///< 0 if the size was given.
};

std::vector<tap> taps_along(interpolation kind, const axis_map& map, std::int64_t output, std::int64_t stride) {
    if (kind == interpolation::nearest)
        return {{map.nearest(output) * stride}};
    const double place = std::clamp(map.coordinate(output), 0.0, map.inputs - 1);
    const double below = std::floor(place);
    return {{static_cast<std::int64_t>(below) * stride, 0, 1 - (place - below)},
            {static_cast<std::int64_t>(std::min(below + 1, map.inputs - 1)) * stride, 0, place - below}};
}

estimate resampled(const resampling::desc& desc, const resampling::args& done, const dims& index) {
    const dims strides = done.src.strides();
    std::vector<tap> taps{{index[0] * strides[0] + index[1] * strides[1]}};
    for (std::size_t axis = 2; axis < index.size(); ++axis) {
        const axis_map map{desc.coordinates, static_cast<double>(done.src.shape()[axis]),
                           static_cast<double>(done.dst.shape()[axis]), along(desc.scale_factor, axis - 2, 0)};
        taps = crossed(taps, taps_along(desc.kind, map, index[axis], strides[axis]));
    }
    const element_reader elements{done.src};
    if (desc.kind == interpolation::nearest)
        return {elements[taps[0].src_offset]};
    double sum = 0;
    double largest = 0;
    for (const tap& each : taps) {
        const double x = elements[each.src_offset];
        if (each.share == 0 && !std::isfinite(x)) // It may be multiplied by 0, or left out.
            return {.is_open = true};
        sum += each.share * x;
        largest = std::max(largest, std::abs(x));
    }
    return estimate{sum, std::isfinite(sum) ? 16 * epsilon * largest : 0}.stored_as(done.dst.type());
}

} // namespace

dims resampled_shape(const resampling::desc& desc, const dims& src) {
    dims dst = src;
    for (std::size_t axis = 2; axis < src.size(); ++axis) {
        const double scaled = static_cast<double>(src[axis]) * along(desc.scale_factor, axis - 2, 0);
        dst[axis] = along(desc.output_size, axis - 2, static_cast<std::int64_t>(scaled));
    }
    return dst;
}

mismatch check_resampling(const resampling::desc& desc, const resampling::args& done, double samples) {
    const dims shape = resampled_shape(desc, done.src.shape());
    if (done.dst.shape() != shape)
        return "dst is " + to_text(done.dst.shape()) + ", expected " + to_text(shape);
    const strided_values actual{done.dst, shape};
    return check_elements(done.dst, samples, [&](const dims& index) {
        return resampled(desc, done, index).compare("dst", index, actual.at(index));
    });
}

} // namespace primlet::oracle
