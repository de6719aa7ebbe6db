#pragma once

#include "oracle/estimate.hpp"

#include <primlet/top_k.hpp>

namespace primlet::oracle {

/// Indices and values must be exactly those that a stable sort puts first. It reads about `budget` elements of src.
mismatch check_top_k(const top_k::desc& desc, const top_k::args& done, double budget = 2e5);

} // namespace primlet::oracle
