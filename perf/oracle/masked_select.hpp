#pragma once

#include "oracle/estimate.hpp"
#include "oracle/tensor.hpp"

namespace primlet::oracle {

/// Compares the count and every selected element. The rest of dst's span must still be poisoned.
mismatch check_masked_select(const const_view& src, const const_view& mask, const host_tensor& dst, std::int64_t count);

} // namespace primlet::oracle
