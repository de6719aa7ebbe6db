#pragma once

#include "oracle/sampling.hpp"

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
    double scale = 1; ///< Of the product.
    bool allows_tf32 = false;
};

/// It spends about `budget` multiply-adds.
mismatch check_matmul(const matmul_inputs& inputs, const const_view& dst, double budget = 2e7);

} // namespace primlet::oracle
