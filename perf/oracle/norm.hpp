#pragma once

#include "oracle/estimate.hpp"

#include <primlet/norm.hpp>

namespace primlet::oracle {

/// It reads about `budget` elements. `centres` is false for rms_norm.
mismatch check_norm(bool centres, double variance_epsilon, const layer_norm::args& done, double budget);

} // namespace primlet::oracle
