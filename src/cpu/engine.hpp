#pragma once

#include "core/backend.hpp"

namespace primlet::cpu {

/// The CPU engine. `max_isa` may be null.
std::shared_ptr<const core::engine> make_engine(const char* max_isa);

} // namespace primlet::cpu
