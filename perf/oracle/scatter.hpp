#pragma once

#include "oracle/estimate.hpp"

#include <primlet/scatter.hpp>

namespace primlet::oracle {

/// The outputs must have been poisoned before the call. It checks about `samples` elements of the slots that were
/// written, and as many of the others.
mismatch check_scatter(const scatter::args& done, double samples);

} // namespace primlet::oracle
