#pragma once

#include "oracle/estimate.hpp"

#include <primlet/group_norm.hpp>

namespace primlet::oracle {

/// It checks about `samples` elements. `done.src` must hold what it did before the call.
mismatch check_group_norm(const group_norm::desc& desc, const group_norm::args& done, double samples = 2e5);

} // namespace primlet::oracle
