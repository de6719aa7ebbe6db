#include "oracle/sampling.hpp"

#include "oracle/formats.hpp"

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
