// The regular expression of --match.
#pragma once

#include <functional>
#include <string>

namespace primlet::perf {

using matcher = std::function<bool(const std::string&)>;

/// Refuses an expression that is malformed, or on which std::regex could overflow its stack or never finish.
matcher compile_pattern(const std::string& expression);

} // namespace primlet::perf
