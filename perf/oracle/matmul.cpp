#include "oracle/matmul.hpp"

#include <cmath>
#include <utility>

namespace primlet::oracle {
namespace {

struct strided_floats {
    const float* data;
    dims strides;

    strided_floats(const const_view& tensor, const dims& shape)
        : data(static_cast<const float*>(tensor.data())), strides(broadcast_strides(tensor, shape)) {}

    [[nodiscard]] const float* at(const dims& index) const { return data + offset_of(index, strides); }
};

class element_check {
public:
    element_check(const matmul_inputs& inputs, const const_view& dst)
        : shape_(dst.shape()), row_axis_(shape_.size() - 2), column_axis_(shape_.size() - 1),
          depth_(inputs.src.shape()[inputs.src.shape().size() - 1]), src_(inputs.src, shape_),
          weights_(inputs.weights, shape_), dst_(dst, shape_), src_step_(std::exchange(src_.strides[column_axis_], 0)),
          weights_step_(std::exchange(weights_.strides[row_axis_], 0)) {
        if (inputs.bias)
            steps_.emplace_back(primlet_post_op{PRIMLET_ADD, 0, 0}, strided_floats{inputs.bias, shape_});
        for (const matmul_step& step : inputs.steps)
            steps_.emplace_back(step.op, strided_floats{step.operand ? step.operand : dst, shape_});
    }

    [[nodiscard]] std::int64_t depth() const { return depth_; }

    mismatch operator()(const dims& index) const {
        estimate expected = product(index);
        for (const auto& [op, operand] : steps_)
            expected = apply(op, expected, *operand.at(index));
        return expected.stored_as(f32).compare("dst", index, *dst_.at(index));
    }

private:
    [[nodiscard]] estimate product(const dims& index) const {
        if (depth_ == 0)
            return {};
        const float* const a = src_.at(index);
        const float* const b = weights_.at(index);
        double sum = 0;
        double magnitude = 0;
        for (std::int64_t k = 0; k < depth_; ++k) {
            const double term = static_cast<double>(a[k * src_step_]) * b[k * weights_step_];
            sum += term;
            magnitude += std::abs(term);
        }
        // An infinite term makes the result exact.
        return {sum, std::isfinite(magnitude) ? (8 + 2 * std::sqrt(depth_)) * epsilon * magnitude : 0};
    }

    dims shape_;
    std::size_t row_axis_;
    std::size_t column_axis_;
    std::int64_t depth_;
    strided_floats src_;
    strided_floats weights_;
    strided_floats dst_;
    std::int64_t src_step_;
    std::int64_t weights_step_;
    std::vector<std::pair<primlet_post_op, strided_floats>> steps_;
};

} // namespace

mismatch check_matmul(const matmul_inputs& inputs, const const_view& dst, double budget) {
    const element_check check{inputs, dst};
    return check_elements(dst, std::max(budget / static_cast<double>(check.depth() + 16), 64.0), std::cref(check));
}

} // namespace primlet::oracle
