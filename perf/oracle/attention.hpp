#pragma once

#include "oracle/estimate.hpp"

#include <primlet/attention.hpp>

namespace primlet::oracle {

/// Checks dst and any log-sum-exp, and spends about `budget` multiply-adds on each. Of `how` it reads only the options.
mismatch check_attention(const attention::desc& how, const attention::args& done, double budget);

} // namespace primlet::oracle
