// The least time that a workload can take on this machine, measured in the same rounds as the contenders.
#pragma once

#include "drivers/driver.hpp"

namespace primlet::perf {

/// Its time is that of the workload's operations at the peak multiply-add rate, or of reading or copying as many
/// bytes, whichever is longer. Its implementation() names the one that was: "peak", "read" or "copy".
std::unique_ptr<contender> make_limit(const workload& cost, const std::string& isa, int threads, bool cold);

} // namespace primlet::perf
