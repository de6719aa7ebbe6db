#pragma once

#include "core/ops/matmul.hpp"

namespace primlet::core {

/// A matmul of [M, K] by [G, K, N], where the sizes of the groups say which rows meet which matrix. Its problem
/// has all the rows and the first matrix, and the rows of its bias are those of the groups.
class grouped_matmul final : public matmul {
public:
    explicit grouped_matmul(request& wanted);

    /// The parameters as the product of one group sees them.
    [[nodiscard]] signature tensors_of_one_group() const;

    [[nodiscard]] dims infer(shape_source inputs, primlet_slot output) const override;
};

} // namespace primlet::core
