#include "oracle/matmul.hpp"

#include "oracle/factors.hpp"

namespace primlet::oracle {
namespace {

class element_check {
public:
    element_check(const product_inputs& inputs, const quantized_view& dst)
        : rank_(dst.tensor.shape().size()), depth_(inputs.src.tensor.shape()[inputs.src.tensor.shape().size() - 1]),
          src_(inputs.src, rank_, rank_ - 1, depth_), weights_(inputs.weights, rank_, rank_ - 2, depth_),
          quantize_src_(inputs.quantize_src), error_(product_error(inputs, depth_)), epilogue_(inputs, dst) {}

    [[nodiscard]] std::int64_t depth() const { return depth_; }

    mismatch operator()(const dims& index) { return epilogue_.compare(product(index), index); }

private:
    estimate product(const dims& index) {
        const std::span<double> row = src_.through(index);
        round_to_int8(row, quantize_src_);
        weights_.through(index);
        return weights_.times(row, error_);
    }

    std::size_t rank_;
    std::int64_t depth_;
    factor_line src_;
    factor_line weights_;
    std::int64_t quantize_src_;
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
