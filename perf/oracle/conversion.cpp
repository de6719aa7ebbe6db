#include "oracle/conversion.hpp"

#include "oracle/blocks.hpp"
#include "oracle/formats.hpp"

#include <cmath>
#include <cstring>

namespace primlet::oracle {
namespace {

const std::byte* element_at(const const_view& tensor, const dims& index) {
    return static_cast<const std::byte*>(tensor.data()) +
           offset_of(index, tensor.strides()) * (bits_of(tensor.type()) / 8);
}

} // namespace

mismatch check_reorder(const quantized_view& src, const quantized_view& dst, bool saturate, double samples) {
    const data_type from = src.tensor.type();
    const data_type to = dst.tensor.type();
    const bool quantizes = src.values.scales || src.values.zero_points || dst.values.scales || dst.values.zero_points;
    const data_type real = !quantizes || from == f64 || from == s32 || to == f64 || to == s32 ? f64 : f32;
    return check_elements(dst.tensor, samples, [&](const dims& index) -> mismatch {
        const std::byte* const actual = element_at(dst.tensor, index);
        if (from == to && !quantizes)
            return std::memcmp(actual, element_at(src.tensor, index), bits_of(to) / 8) == 0
                       ? mismatch{}
                       : "dst at " + to_text(index) + " is not a copy of src";

        // f64 has enough bits that rounding each result to f32 gives exactly f32's arithmetic.
        double x = has_blocks(from) ? rounded(f32, value_for(src.tensor, {}, index))
                                    : decode(from, element_at(src.tensor, index));
        const auto step = [&](const const_view& values, const dims& groups, auto operation) {
            if (values)
                x = rounded(real, operation(x, rounded(real, value_for(values, groups, index))));
        };
        step(src.values.zero_points, src.groups, std::minus{});
        step(src.values.scales, src.groups, std::multiplies{});
        step(dst.values.scales, dst.groups, std::divides{});
        step(dst.values.zero_points, dst.groups, std::plus{});
        const estimate wanted{rounded(to, x, saturate), 0, INFINITY};
        const double got = decode(to, actual);
        if (got == 0 && wanted.value == 0 && std::signbit(got) != std::signbit(wanted.value))
            return "dst at " + to_text(index) + " is a zero of the wrong sign";
        return wanted.compare("dst", index, got);
    });
}

mismatch check_fp8_copy(const const_view& src, float scale, const const_view& copy, bool saturate, double samples) {
    return check_elements(copy, samples, [&](const dims& index) -> mismatch {
        const double x = decode(src.type(), element_at(src, index));
        std::byte wanted{};
        encode(copy.type(), rounded(f32, x * scale), &wanted, saturate);
        const std::byte actual = *element_at(copy, index);
        if (actual == wanted)
            return {};
        return "the code at " + to_text(index) + ", for " + std::to_string(x) + ", is " +
               std::to_string(std::to_integer<int>(actual)) + ", expected " +
               std::to_string(std::to_integer<int>(wanted));
    });
}

double amax_of(const const_view& src, double before) {
    const element_reader elements{src};
    walker place{src, src.shape()};
    for (std::int64_t left = element_count(src.shape()); left > 0; --left, place.advance())
        if (const double size = std::abs(elements[place.offset()]); std::isnan(size) || size > before)
            before = size;
    return before;
}

const_view transposed(const const_view& matrix) {
    return {matrix.data(),
            {matrix.type(), {matrix.shape()[1], matrix.shape()[0]}},
            {matrix.strides()[1], matrix.strides()[0]}};
}

} // namespace primlet::oracle
