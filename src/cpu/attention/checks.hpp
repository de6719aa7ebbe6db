#pragma once

#include "core/ops/attention.hpp"

namespace primlet::cpu::attention {

/// Refuses the first length or offset that is out of range, or the first such page that a query may need.
void check_ranges(const core::attention_problem& problem);

} // namespace primlet::cpu::attention
