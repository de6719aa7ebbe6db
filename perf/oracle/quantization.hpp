// Scales and zero points, and the check of the quantize primitive.
#pragma once

#include "oracle/formats.hpp"
#include "oracle/sampling.hpp"

#include <primlet/quantization.hpp>

#include <span>

namespace primlet::oracle {

struct quantized_view {
    const_view tensor;
    quantization_args values{};
    dims groups{};
};

/// The elements of a tensor along one axis, or the scales or zero points that belong to them.
class line_reader {
public:
    /// `values`, which may be absent, and `groups` line up with the last of `rank` axes.
    line_reader(const const_view& values, const dims& groups, std::size_t rank, std::size_t axis);

    /// line[i] = operation(line[i], value i), along the line through this element.
    template <class Operation>
    void combine(const dims& index, std::span<double> line, Operation operation) const {
        if (!elements_)
            return;
        std::int64_t offset = start_of(index);
        for (std::size_t first = 0; first < line.size(); first += group_, offset += step_) {
            const double value = (*elements_)[offset];
            for (double& each : line.subspan(first, std::min(group_, line.size() - first)))
                each = operation(each, value);
        }
    }

private:
    [[nodiscard]] std::int64_t start_of(const dims& index) const;

    std::optional<element_reader> elements_;
    dims groups_;
    dims strides_;
    std::size_t group_ = 1;
    std::int64_t step_ = 0;
};

/// The scale or zero point of one element.
double value_for(const const_view& values, const dims& groups, const dims& index);

/// Codes, scales and zero points must all be exactly what docs/quantize.md says.
mismatch check_quantize(const const_view& src, const quantized_view& dst, double samples = 5e4);

/// For the recipe of least error. Each code must be the nearest for the scale and zero point that were stored, and no
/// group's squared error may exceed that of the values which cover its range.
mismatch check_least_error(const const_view& src, const quantized_view& dst, double samples = 5e3);

} // namespace primlet::oracle
