#pragma once

#include "core/backend.hpp"

namespace primlet::cpu {

/// Aligned to a cache line. Large blocks ask for huge pages, which spare the TLB and spread evenly over cache sets.
core::buffer allocate_host_memory(std::size_t bytes);

} // namespace primlet::cpu
