// PRIMLET_VERBOSE=1: a line on stderr for each execute, in the form that docs/perf.md gives. It is made from the call's
// arguments and the names of the ABI alone, so an operation needs no code to be traced.
#pragma once

#include "core/backend.hpp"

namespace primlet::core {

bool tracing();

void execute_traced(const primitive& what, stream& on, const arguments& args);

} // namespace primlet::core
