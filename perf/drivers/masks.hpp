// Masks, whose bit i is set if a tensor varies along dimension i, and benchdnn's names for them.
#pragma once

#include <primlet/tensor.hpp>

#include <string>

namespace primlet::perf {

/// Where a policy such as per_oc finds the channels. In benchdnn that is dimension 1, but for the scales and zero
/// points of a matmul.
enum class channel_axis { second, last };

std::int64_t read_mask(const std::string& word);

/// A number, or a policy.
std::int64_t read_policy(const std::string& word, std::size_t rank, channel_axis channels);

/// `shape` with 1 along each axis whose bit is clear.
dims masked_shape(const dims& shape, std::int64_t mask);

/// `shape` with `dynamic` along each axis whose bit is set.
dims with_dynamic(const dims& shape, std::int64_t mask);

} // namespace primlet::perf
