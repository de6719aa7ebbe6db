#pragma once

#include "oracle/product.hpp"

namespace primlet::oracle {

/// It spends about `budget` multiply-adds.
mismatch check_matmul(const product_inputs& inputs, const quantized_view& dst, double budget = 2e7);

} // namespace primlet::oracle
