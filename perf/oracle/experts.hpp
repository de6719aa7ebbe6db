#pragma once

#include "oracle/product.hpp"

#include <primlet/experts.hpp>

namespace primlet::oracle {

/// These spend about `budget` multiply-adds.
mismatch check_grouped_matmul(const product_inputs& inputs, std::span<const std::int64_t> group_sizes,
                              const quantized_view& dst, double budget = 2e7);

/// Both weights are plain. It checks at least the first and the last token.
mismatch check_experts(const experts::desc& desc, const experts::args& args, double budget = 2e7);

} // namespace primlet::oracle
