// A quick test of whether PyTorch's tensors have changed.
#pragma once

#include "values.hpp"

#include <vector>

namespace primlet::python {

/// A hash of each tensor's address and version, and of a few samples of the bytes that it spans.
std::uint64_t fingerprint(const nb::list& tensors, const std::vector<std::size_t>& spans);

/// A hash of the addresses and of all the bytes, for tensors that are small enough to read at each call.
std::uint64_t digest(const nb::list& tensors, const std::vector<std::size_t>& spans);

} // namespace primlet::python
