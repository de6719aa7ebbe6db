// Large results are checked on a sample.
#pragma once

#include "oracle/estimate.hpp"
#include "oracle/tensor.hpp"

#include <functional>

namespace primlet::oracle {

std::int64_t offset_of(const dims& index, const dims& strides);

/// Calls check(index) on each element of `output` if there are at most `samples`. Otherwise it checks that many,
/// edges included, and any that a poisoned output would show as unwritten.
mismatch check_elements(const const_view& output, double samples, const std::function<mismatch(const dims&)>& check);

} // namespace primlet::oracle
