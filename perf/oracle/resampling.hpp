#pragma once

#include "oracle/estimate.hpp"

#include <primlet/resampling.hpp>

namespace primlet::oracle {

/// The shape of dst for a src of this shape. The desc's own tensors are not read.
dims resampled_shape(const resampling::desc& desc, const dims& src);

/// It checks about `samples` elements.
mismatch check_resampling(const resampling::desc& desc, const resampling::args& done, double samples = 2e5);

} // namespace primlet::oracle
