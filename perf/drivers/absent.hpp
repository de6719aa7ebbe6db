// The drivers of benchdnn for which primlet has no primitive. Their commands are read, so that a typo is still an error
// and each problem can be skipped.
#pragma once

#include "drivers/driver.hpp"

namespace primlet::perf {

/// Each has no `make`.
const std::vector<driver>& absent_drivers();

/// Refuses a malformed problem of such a driver, and returns a good one with its name in quotes.
std::string read_absent_problem(const driver& owner, const std::string& word);

} // namespace primlet::perf
