#pragma once

#include <mutex>

namespace primlet::cpu {

/// Guards all the state that the library sets up once. fork() waits for this lock, so a child never inherits half of
/// that state, or a lock inside hwloc or oneTBB whose owner is gone. A function's own static would not be safe that
/// way.
std::mutex& fork_lock();

} // namespace primlet::cpu
