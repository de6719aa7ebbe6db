#include "oracle/sampling.hpp"

#include <cmath>

namespace primlet::oracle {
namespace {

dims index_at(std::int64_t position, const dims& shape) {
    dims index = shape;
    for (std::size_t axis = shape.size(); axis-- > 0; position /= shape[axis])
        index[axis] = position % shape[axis];
    return index;
}

/// A quarter of the picks along each axis are among its first or last three.
dims random_index(const dims& shape, random_bits& random) {
    dims index;
    for (const std::int64_t size : shape) {
        const std::int64_t from_edge = random.below(std::min<std::int64_t>(size, 3));
        const std::int64_t kind = random.below(8);
        index.push_back(kind == 0 ? from_edge : kind == 1 ? size - 1 - from_edge : random.below(size));
    }
    return index;
}

} // namespace

std::int64_t offset_of(const dims& index, const dims& strides) {
    std::int64_t offset = 0;
    for (std::size_t axis = 0; axis < index.size(); ++axis)
        offset += index[axis] * strides[axis];
    return offset;
}

std::vector<double> strided_values::row(const dims& first, std::size_t axis) const {
    const std::int64_t origin = offset_of(first, strides_);
    std::vector<double> values(shape_[axis]);
    for (std::int64_t place = 0; place < std::ssize(values); ++place)
        values[place] = elements_[origin + place * strides_[axis]];
    return values;
}

mismatch check_rows(const const_view& output, std::size_t axis, double budget,
                    const std::function<mismatch(const dims&)>& check) {
    dims rows = output.shape();
    const std::int64_t length = rows[axis];
    rows[axis] = std::min<std::int64_t>(length, 1);
    return check_elements({output.data(), {output.type(), rows}, output.strides()},
                          budget / static_cast<double>(length + 10), check);
}

mismatch compare_row(const char* name, const const_view& output, const dims& first, std::size_t axis,
                     const std::vector<estimate>& expected) {
    const std::vector<double> actual = strided_values{output, output.shape()}.row(first, axis);
    mismatch found;
    for (dims index = first; index[axis] < std::ssize(actual) && !found; ++index[axis])
        found = expected[index[axis]].stored_as(output.type()).compare(name, index, actual[index[axis]]);
    return found;
}

mismatch check_elements(const const_view& output, double samples, const std::function<mismatch(const dims&)>& check) {
    const dims shape = output.shape();
    const std::int64_t elements = element_count(shape);
    const bool sampled = static_cast<double>(elements) > samples;
    const int bytes = bits_of(output.type()) / 8;
    double suspects =
        bytes == 1 || is_integer(output.type()) ? samples : INFINITY; // These hold such bits by right, too.
    const auto is_poison = [&](std::int64_t offset) {
        const std::byte* const element = static_cast<const std::byte*>(output.data()) + offset * bytes;
        return element[0] == std::byte{0xFF} && element[bytes - 1] == std::byte{0xFF} && --suspects > 0;
    };

    walker place{output, shape};
    for (std::int64_t position = 0; position < elements; ++position, place.advance())
        if (!sampled || position == 0 || position == elements - 1 || is_poison(place.offset()))
            if (mismatch found = check(index_at(position, shape)))
                return found;

    random_bits random{1};
    for (std::int64_t sample = 0; sampled && static_cast<double>(sample) < samples; ++sample)
        if (mismatch found = check(random_index(shape, random)))
            return found;
    return {};
}

} // namespace primlet::oracle
