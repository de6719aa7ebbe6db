#pragma once

#include <optional>
#include <string>

namespace primlet::cpu {

/// The CPUs' worth of time that this process's cgroups allow, rounded up, or nothing if they set no limit. oneTBB
/// ignores these quotas, and a thread too many gets the whole process throttled. `root` stands for "/".
std::optional<int> cpu_quota(const std::string& root = "");

} // namespace primlet::cpu
