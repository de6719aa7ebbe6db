#pragma once

#include "oracle/sampling.hpp"

#include <primlet/reduction.hpp>

namespace primlet::oracle {

/// dst has src's rank, with size 1 along the reduced axes. About `budget` elements of src are read.
mismatch check_reduction(reduce algorithm, const const_view& src, const const_view& dst, double budget = 2e7);

} // namespace primlet::oracle
