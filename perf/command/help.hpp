#pragma once

#include <ostream>

namespace primlet::perf {

void print_help(std::ostream& out);

} // namespace primlet::perf
