#include "oracle/matmul.hpp"

#include "oracle/formats.hpp"

#include <cmath>
#include <utility>

namespace primlet::oracle {
namespace {

struct strided_values {
    element_reader elements;
    dims strides;

    strided_values(const const_view& tensor, const dims& shape)
        : elements(tensor), strides(broadcast_strides(tensor, shape)) {}

    [[nodiscard]] double at(const dims& index) const { return elements[offset_of(index, strides)]; }
};

/// The relative error that a term may have beyond f32's. TF32 cuts both factors to 10 bits, and FP8 tensor cores keep
/// about 14 bits of a sum.
double coarseness_of(const matmul_inputs& inputs) {
    return bits_of(inputs.src.type()) == 8 ? 0x1p-11 : inputs.allows_tf32 && inputs.src.type() == f32 ? 0x1p-9 : 0;
}

class element_check {
public:
    element_check(const matmul_inputs& inputs, const const_view& dst)
        : shape_(dst.shape()), row_axis_(shape_.size() - 2), column_axis_(shape_.size() - 1),
          depth_(inputs.src.shape()[inputs.src.shape().size() - 1]), src_(inputs.src, shape_),
          weights_(inputs.weights, shape_), dst_(dst, shape_), src_step_(std::exchange(src_.strides[column_axis_], 0)),
          weights_step_(std::exchange(weights_.strides[row_axis_], 0)), type_(dst.type()), scale_(inputs.scale),
          coarseness_(coarseness_of(inputs)) {
        if (inputs.bias)
            steps_.emplace_back(primlet_post_op{PRIMLET_ADD, 0, 0}, strided_values{inputs.bias, shape_});
        for (const matmul_step& step : inputs.steps)
            steps_.emplace_back(step.op, strided_values{step.operand ? step.operand : dst, shape_});
    }

    [[nodiscard]] std::int64_t depth() const { return depth_; }

    mismatch operator()(const dims& index) const {
        estimate expected = product(index);
        for (const auto& [op, operand] : steps_)
            expected = apply(op, expected, operand.at(index));
        return expected.stored_as(type_).compare("dst", index, dst_.at(index));
    }

private:
    [[nodiscard]] estimate product(const dims& index) const {
        if (depth_ == 0)
            return {};
        const std::int64_t a = offset_of(index, src_.strides);
        const std::int64_t b = offset_of(index, weights_.strides);
        double sum = 0;
        double magnitude = 0;
        for (std::int64_t k = 0; k < depth_; ++k) {
            const double term = src_.elements[a + k * src_step_] * weights_.elements[b + k * weights_step_] * scale_;
            sum += term;
            magnitude += std::abs(term);
        }
        // An infinite term makes the result exact.
        return {sum, std::isfinite(magnitude) ? ((8 + 2 * std::sqrt(depth_)) * epsilon + coarseness_) * magnitude : 0};
    }

    dims shape_;
    std::size_t row_axis_;
    std::size_t column_axis_;
    std::int64_t depth_;
    strided_values src_;
    strided_values weights_;
    strided_values dst_;
    std::int64_t src_step_;
    std::int64_t weights_step_;
    data_type type_;
    double scale_;
    double coarseness_;
    std::vector<std::pair<primlet_post_op, strided_values>> steps_;
};

} // namespace

mismatch check_matmul(const matmul_inputs& inputs, const const_view& dst, double budget) {
    const element_check check{inputs, dst};
    return check_elements(dst, std::max(budget / static_cast<double>(check.depth() + 16), 64.0), std::cref(check));
}

} // namespace primlet::oracle
