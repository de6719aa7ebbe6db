#pragma once

#include "oracle/estimate.hpp"

#include <primlet/attention.hpp>

namespace primlet::oracle {

/// It spends about `budget` multiply-adds.
mismatch check_attention(const attention::desc& how, const attention::args& done, double budget);

} // namespace primlet::oracle
