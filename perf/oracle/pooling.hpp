#pragma once

#include "oracle/estimate.hpp"

#include <primlet/pooling.hpp>

namespace primlet::oracle {

/// The shape of dst for a src of this shape. The desc's own tensors are not read.
dims pooled_shape(const pooling::desc& desc, const dims& src);

/// It reads about `budget` elements.
mismatch check_pooling(const pooling::desc& desc, const pooling::args& done, double budget = 2e7);

} // namespace primlet::oracle
