// The tensors of a run, and whether they fit in memory.
#pragma once

#include "drivers/driver.hpp"

namespace primlet::perf {

/// Skips a problem whose run would not fit.
void require_memory(const problem& work, const settings& how);

/// One filled set, or for a cold cache enough sets that the rotated tensors overflow the caches twice.
std::vector<tensor_set> make_tensors(const problem& work, const settings& how, const engine& where);

} // namespace primlet::perf
