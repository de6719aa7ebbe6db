#include "oracle/matmul.hpp"

#include <cmath>
#include <span>

namespace primlet::oracle {
namespace {

/// A row of src or a column of the weights, as real numbers.
class factor_line {
public:
    factor_line(const quantized_view& factor, std::size_t rank, std::size_t k_axis, std::int64_t depth)
        : stored_(factor.tensor, {}, rank, k_axis), scales_(factor.values.scales, factor.groups, rank, k_axis),
          zero_points_(factor.values.zero_points, factor.groups, rank, k_axis),
          offsets_(factor.values.offsets, factor.groups, rank, k_axis), reals_(depth), added_(depth) {}

    std::span<double> through(const dims& index) {
        stored_.combine(index, reals_, [](double /*before*/, double value) { return value; });
        zero_points_.combine(index, reals_, std::minus{});
        scales_.combine(index, reals_, std::multiplies{});
        offsets_.combine(index, reals_, std::plus{});
        offsets_.combine(index, added_, [](double /*before*/, double value) { return value; });
        return reals_;
    }

    /// Of an element of that line. An offset is multiplied apart from the rest, so they may cancel in the sum.
    [[nodiscard]] double magnitude(std::int64_t k) const {
        return std::abs(reals_[k] - added_[k]) + std::abs(added_[k]);
    }

private:
    line_reader stored_;
    line_reader scales_;
    line_reader zero_points_;
    line_reader offsets_;
    std::vector<double> reals_;
    std::vector<double> added_;
};

/// What quantize_src makes of one group, with the roundings that docs/matmul.md states.
void round_to_int8(std::span<double> group) {
    double most = 0x1p-100;
    for (const double value : group)
        most = std::isnan(value) ? value : std::max(most, std::abs(value));
    const auto multiplier = static_cast<float>(127 / most);
    const auto scale = static_cast<float>(most / 127);
    for (double& value : group)
        value = std::nearbyint(static_cast<float>(value * multiplier)) * double{scale};
}

class element_check {
public:
    element_check(const product_inputs& inputs, const quantized_view& dst)
        : rank_(dst.tensor.shape().size()), depth_(inputs.src.tensor.shape()[inputs.src.tensor.shape().size() - 1]),
          src_(inputs.src, rank_, rank_ - 1, depth_), weights_(inputs.weights, rank_, rank_ - 2, depth_),
          src_group_(inputs.quantize_src < 0 ? depth_ : inputs.quantize_src), error_(product_error(inputs, depth_)),
          epilogue_(inputs, dst) {}

    [[nodiscard]] std::int64_t depth() const { return depth_; }

    mismatch operator()(const dims& index) { return epilogue_.compare(product(index), index); }

private:
    estimate product(const dims& index) {
        const std::span<double> row = src_.through(index);
        const std::span<double> column = weights_.through(index);
        for (std::int64_t k = 0; k < depth_ && src_group_ > 0; k += src_group_)
            round_to_int8(row.subspan(k, std::min(src_group_, depth_ - k)));
        double sum = 0;
        double magnitude = 0;
        for (std::int64_t k = 0; k < depth_; ++k) {
            sum += row[k] * column[k];
            magnitude += std::abs(row[k]) * weights_.magnitude(k);
        }
        // An infinite term makes the result exact.
        return {sum, std::isfinite(magnitude) ? error_ * magnitude : 0};
    }

    std::size_t rank_;
    std::int64_t depth_;
    factor_line src_;
    factor_line weights_;
    std::int64_t src_group_;
    double error_;
    epilogue epilogue_;
};

} // namespace

mismatch check_matmul(const product_inputs& inputs, const quantized_view& dst, double budget) {
    if (element_count(dst.tensor.shape()) == 0)
        return {};
    element_check check{inputs, dst};
    return check_elements(dst.tensor, std::max(budget / static_cast<double>(check.depth() + 16), 64.0),
                          std::ref(check));
}

} // namespace primlet::oracle
