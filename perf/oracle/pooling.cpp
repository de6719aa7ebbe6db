#include "oracle/pooling.hpp"

#include "oracle/image.hpp"
#include "oracle/sampling.hpp"

#include <cmath>

namespace primlet::oracle {
namespace {

/// The windows along one spatial axis.
struct windows {
    windows(const pooling::desc& desc, std::size_t axis, std::int64_t size)
        : input(size), adapted_output(along(desc.output_size, axis, 0)), taps(along(desc.window, axis, 1)),
          stride(along(desc.stride, axis, taps)), dilation(along(desc.dilation, axis, 1)),
          padding(along(desc.padding, axis, 0)), padding_end(along(desc.padding_end, axis, padding)),
          ceil_mode(desc.ceil_mode) {}

    [[nodiscard]] std::int64_t count() const {
        if (adapted_output != 0)
            return adapted_output;
        const std::int64_t room = input + padding + padding_end - span_of(taps, dilation);
        const std::int64_t rounded_room = room + (ceil_mode ? stride - 1 : 0);
        const std::int64_t last = rounded_room < 0 ? -1 : rounded_room / stride;
        return ceil_mode && last * stride >= input + padding ? last : last + 1;
    }

    /// The taps of an output that lie within the padded image, counted from the first pixel.
    [[nodiscard]] std::vector<std::int64_t> places(std::int64_t output) const {
        std::vector<std::int64_t> all;
        if (adapted_output != 0) {
            for (std::int64_t place = output * input / adapted_output; place * adapted_output < (output + 1) * input;)
                all.push_back(place++);
            return all;
        }
        for (std::int64_t place = output * stride - padding; std::ssize(all) < taps && place < input + padding_end;
             place += dilation)
            all.push_back(place);
        return all;
    }

    std::int64_t input;
    std::int64_t adapted_output;
    std::int64_t taps;
    std::int64_t stride;
    std::int64_t dilation;
    std::int64_t padding;
    std::int64_t padding_end;
    bool ceil_mode;
};

estimate pooled(const pooling::desc& desc, const const_view& src, const dims& index) {
    const dims strides = src.strides();
    std::vector<tap> taps{{index[0] * strides[0] + index[1] * strides[1]}};
    double with_padding = 1;
    for (std::size_t axis = 2; axis < index.size(); ++axis) {
        const windows own{desc, axis - 2, src.shape()[axis]};
        const std::vector<std::int64_t> places = own.places(index[axis]);
        std::vector<tap> inside;
        for (const std::int64_t place : places)
            if (place >= 0 && place < own.input)
                inside.push_back({place * strides[axis]});
        taps = crossed(taps, inside);
        with_padding *= static_cast<double>(places.size());
    }

    const element_reader elements{src};
    double most = rounded(src.type(), -INFINITY);
    double sum = 0;
    double magnitude = 0;
    for (const tap& each : taps) {
        const double x = elements[each.src_offset];
        most = std::isnan(x) ? x : std::max(most, x);
        sum += x;
        magnitude += std::abs(x);
    }
    if (desc.kind == pooling_kind::max)
        return {most};
    const double count =
        std::max(desc.kind == pooling_kind::average ? static_cast<double>(taps.size()) : with_padding, 1.0);
    return estimate{sum / count, std::isfinite(magnitude) ? 64 * epsilon * magnitude / count : 0}.stored_as(src.type());
}

} // namespace

dims pooled_shape(const pooling::desc& desc, const dims& src) {
    dims dst = src;
    for (std::size_t axis = 2; axis < src.size(); ++axis)
        dst[axis] = windows{desc, axis - 2, src[axis]}.count();
    return dst;
}

mismatch check_pooling(const pooling::desc& desc, const pooling::args& done, double budget) {
    const dims src = done.src.shape();
    const dims shape = pooled_shape(desc, src);
    if (done.dst.shape() != shape)
        return "dst is " + to_text(done.dst.shape()) + ", expected " + to_text(shape);
    double taps = 1;
    for (std::size_t axis = 2; axis < src.size(); ++axis)
        taps *= static_cast<double>(windows{desc, axis - 2, src[axis]}.places(0).size());
    const strided_values actual{done.dst, shape};
    return check_elements(done.dst, std::max(budget / (taps + 100), 64.0), [&](const dims& index) {
        return pooled(desc, done.src, index).compare("dst", index, actual.at(index));
    });
}

} // namespace primlet::oracle
