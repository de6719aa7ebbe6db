// Large results are checked on a sample.
#pragma once

#include "oracle/estimate.hpp"
#include "oracle/formats.hpp"
#include "oracle/tensor.hpp"

#include <functional>
#include <vector>

namespace primlet::oracle {

std::int64_t offset_of(const dims& index, const dims& strides);

/// A tensor that is broadcast to `shape`.
class strided_values {
public:
    strided_values(const const_view& tensor, const dims& shape)
        : elements_(tensor), shape_(shape), strides_(broadcast_strides(tensor, shape)) {}

    [[nodiscard]] double at(const dims& index) const { return elements_[offset_of(index, strides_)]; }

    /// All along an axis, on which `first` is 0.
    [[nodiscard]] std::vector<double> row(const dims& first, std::size_t axis) const;

private:
    element_reader elements_;
    dims shape_;
    dims strides_;
};

/// Calls check(index) on each element of `output` if there are at most `samples`. Otherwise it checks that many,
/// edges included, and any that a poisoned output would show as unwritten.
mismatch check_elements(const const_view& output, double samples, const std::function<mismatch(const dims&)>& check);

/// The same with the first index of each row along an axis, for about `budget` elements in all.
mismatch check_rows(const const_view& output, std::size_t axis, double budget,
                    const std::function<mismatch(const dims&)>& check);

mismatch compare_row(const char* name, const const_view& output, const dims& first, std::size_t axis,
                     const std::vector<estimate>& expected);

} // namespace primlet::oracle
