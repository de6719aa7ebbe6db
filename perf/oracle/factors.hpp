// The rows and columns that a product multiplies, as real numbers.
#pragma once

#include "oracle/quantization.hpp"

namespace primlet::oracle {

/// A row of src or a column of the weights.
class factor_line {
public:
    /// The factor lines up with the last of `rank` axes.
    factor_line(const quantized_view& factor, std::size_t rank, std::size_t k_axis, std::int64_t depth);

    /// The line through this element. It lasts until the next call.
    std::span<double> through(const dims& index);

    /// The dot product of a row with that line. `error` is its tolerance, as a share of the products' magnitudes.
    [[nodiscard]] estimate times(std::span<const double> row, double error) const;

private:
    line_reader stored_;
    line_reader scales_;
    line_reader zero_points_;
    line_reader offsets_;
    std::vector<double> reals_;
    std::vector<double> added_;
};

/// What quantize_src makes of a row, with the roundings that docs/matmul.md states.
void round_to_int8(std::span<double> row, std::int64_t quantize_src);

} // namespace primlet::oracle
