#include "oracle/factors.hpp"

#include <cmath>

namespace primlet::oracle {
namespace {

void round_group(std::span<double> group) {
    double most = 0x1p-100;
    for (const double value : group)
        most = std::isnan(value) ? value : std::max(most, std::abs(value));
    const auto multiplier = static_cast<float>(127 / most);
    const auto scale = static_cast<float>(most / 127);
    for (double& value : group)
        value = std::nearbyint(static_cast<float>(value * multiplier)) * double{scale};
}

} // namespace

factor_line::factor_line(const quantized_view& factor, std::size_t rank, std::size_t k_axis, std::int64_t depth)
    : stored_(factor.tensor, {}, rank, k_axis), scales_(factor.values.scales, factor.groups, rank, k_axis),
      zero_points_(factor.values.zero_points, factor.groups, rank, k_axis),
      offsets_(factor.values.offsets, factor.groups, rank, k_axis), reals_(depth), added_(depth) {}

std::span<double> factor_line::through(const dims& index) {
    stored_.combine(index, reals_, [](double /*before*/, double value) { return value; });
    zero_points_.combine(index, reals_, std::minus{});
    scales_.combine(index, reals_, std::multiplies{});
    offsets_.combine(index, reals_, std::plus{});
    offsets_.combine(index, added_, [](double /*before*/, double value) { return value; });
    return reals_;
}

estimate factor_line::times(std::span<const double> row, double error) const {
    double sum = 0;
    double magnitude = 0;
    for (std::size_t k = 0; k < row.size(); ++k) {
        sum += row[k] * reals_[k];
        // An offset is multiplied apart from the rest, so they may cancel in the sum.
        magnitude += std::abs(row[k]) * (std::abs(reals_[k] - added_[k]) + std::abs(added_[k]));
    }
    // An infinite term makes the result exact.
    return {sum, std::isfinite(magnitude) ? error * magnitude : 0};
}

void round_to_int8(std::span<double> row, std::int64_t quantize_src) {
    const std::int64_t depth = std::ssize(row);
    const std::int64_t group = quantize_src < 0 ? depth : quantize_src;
    for (std::int64_t k = 0; k < depth && group > 0; k += group)
        round_group(row.subspan(k, std::min(group, depth - k)));
}

} // namespace primlet::oracle
