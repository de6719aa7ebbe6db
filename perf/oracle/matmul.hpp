#pragma once

#include "oracle/estimate.hpp"
#include "oracle/tensor.hpp"

#include <vector>

namespace primlet::oracle {

struct matmul_step {
    primlet_post_op op;
    const_view operand{}; ///< For a sum, a copy of what dst held before the call.
};

struct matmul_inputs {
    const_view src;
    const_view weights;
    const_view bias{};
    std::vector<matmul_step> steps{};
};

/// Compares all of dst if that takes at most `budget` multiply-adds. Otherwise it compares a sample that includes the
/// edges, and scans the rest for NaN, which is what an unwritten element of a poisoned dst holds.
mismatch check_matmul(const matmul_inputs& inputs, const const_view& dst, double budget = 2e7);

} // namespace primlet::oracle
