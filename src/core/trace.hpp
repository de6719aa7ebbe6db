// PRIMLET_VERBOSE=1: a line on stderr for each execute. The lines form a batch file for primlet-perf.
#pragma once

#include "core/backend.hpp"

namespace primlet::core {

bool tracing();

void execute_traced(const primitive& what, stream& on, const arguments& args);

/// Sizes or strides as primlet-perf writes them: 2x3x4. A scalar is 1.
std::string perf_dims(const dims& values);

/// A tensor's shape, or its strides, with leading dimensions of size 1 up to `rank`.
std::string perf_shape(const tensor& view, int rank);
std::string perf_strides(const tensor& view, int rank);

/// Bit i is set if `view` varies along axis i of a result of rank `rank`.
int perf_mask(const tensor& view, int rank);

} // namespace primlet::core
