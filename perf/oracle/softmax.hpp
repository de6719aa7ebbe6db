#pragma once

#include "oracle/sampling.hpp"

#include <primlet/softmax.hpp>

namespace primlet::oracle {

/// Without a gradient, `input` is src and `output` is dst. With one, they are dst and diff_src.
mismatch check_softmax(softmax_algorithm algorithm, std::size_t axis, const const_view& input,
                       const const_view& gradient, const const_view& output, double budget = 2e6);

} // namespace primlet::oracle
