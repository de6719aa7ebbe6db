#include "oracle/scatter.hpp"

#include "oracle/sampling.hpp"

#include <algorithm>
#include <cmath>
#include <cstring>

namespace primlet::oracle {
namespace {

/// The coordinates of a position in row-major order, followed by `rest`.
dims coordinates(std::int64_t position, const dims& shape, const dims& rest = {}) {
    dims index = shape;
    for (std::size_t axis = shape.size(); axis-- > 0; position /= shape[axis])
        index[axis] = position % shape[axis];
    for (const std::int64_t each : rest)
        index.push_back(each);
    return index;
}

const std::byte* element(const const_view& tensor, const dims& index) {
    return static_cast<const std::byte*>(tensor.data()) +
           offset_of(index, tensor.strides()) * bits_of(tensor.type()) / 8;
}

mismatch check_poisoned(const char* name, const const_view& tensor, const dims& index) {
    const std::byte* const first = element(tensor, index);
    if (std::all_of(first, first + bits_of(tensor.type()) / 8, [](std::byte each) { return each == std::byte{0xFF}; }))
        return {};
    return std::string{name} + " at [" + to_text(index) + "] was written, though no index names its slot";
}

mismatch check_found_scale(const scatter::args& done, const dims& source, const dims& target) {
    double largest = 0;
    for (const double each : strided_values{done.src, done.src.shape()}.row(source, source.size() - 1))
        largest = std::isnan(each) ? each : std::max(largest, std::abs(each));
    const data_type type = done.found_scales.type();
    const double exact = largest / (done.dst.type() == s8 ? 127.5 : largest_finite(done.dst.type()));
    const estimate wanted = largest == 0 ? estimate{1} : estimate{exact, ulp(type, exact), largest_finite(type)};
    return wanted.compare("dst's scale", target, decode(type, element(done.found_scales, target)));
}

mismatch check_element(const scatter::args& done, const dims& source, const dims& target) {
    const data_type type = done.dst.type();
    if (type == done.src.type()) {
        if (std::memcmp(element(done.src, source), element(done.dst, target), bits_of(type) / 8) != 0)
            return "dst at [" + to_text(target) + "] differs from src at [" + to_text(source) + "]";
        return {};
    }
    double value = decode(done.src.type(), element(done.src, source));
    if (const const_view scales = done.found_scales ? const_view{done.found_scales} : done.dst_scales)
        value = rounded(f32, value / strided_values{scales, done.dst.shape()}.at(target));
    return estimate{rounded(type, value)}.compare("dst", target, decode(type, element(done.dst, target)));
}

/// `writer` is the position of the last index that names this slot, or -1.
mismatch check_slot(const scatter::args& done, const dims& slot, const dims& row, std::int64_t writer) {
    for (std::int64_t position = 0; position < element_count(row); ++position) {
        const dims within = coordinates(position, row);
        dims target = slot;
        for (const std::int64_t each : within)
            target.push_back(each);
        const bool has_scale = done.found_scales && target[target.size() - 1] == 0;
        mismatch found;
        if (writer < 0) {
            found = has_scale ? check_poisoned("dst's scale", done.found_scales, target) : found;
            found = found ? found : check_poisoned("dst", done.dst, target);
        } else {
            const dims source = coordinates(writer, done.indices.shape(), within);
            found = has_scale ? check_found_scale(done, source, target) : found;
            found = found ? found : check_element(done, source, target);
        }
        if (found)
            return found;
    }
    return {};
}

} // namespace

mismatch check_scatter(const scatter::args& done, double samples) {
    const dims shape = done.dst.shape();
    const std::size_t row_rank = done.src.shape().size() - done.indices.shape().size();
    const dims slots{std::ranges::subrange(shape.begin(), shape.end() - row_rank)};
    const dims row{std::ranges::subrange(shape.end() - row_rank, shape.end())};

    std::vector<std::int64_t> writers(element_count(slots), -1);
    const strided_values indices{done.indices, done.indices.shape()};
    for (std::int64_t position = 0; position < element_count(done.indices.shape()); ++position)
        if (const double slot = indices.at(coordinates(position, done.indices.shape())); slot >= 0)
            writers[static_cast<std::size_t>(slot)] = position;

    const std::int64_t unwritten = std::ranges::count(writers, -1);
    const double sampled_rows = std::max(samples / std::max(static_cast<double>(element_count(row)), 1.0), 4.0);
    random_bits random{1};
    for (std::int64_t slot = 0; slot < std::ssize(writers); ++slot) {
        const std::int64_t alike = writers[slot] < 0 ? unwritten : std::ssize(writers) - unwritten;
        if (random.unit() * static_cast<double>(alike) < sampled_rows)
            if (mismatch found = check_slot(done, coordinates(slot, slots), row, writers[slot]))
                return found;
    }
    return {};
}

} // namespace primlet::oracle
