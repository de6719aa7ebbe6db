#pragma once

#include "core/operation.hpp"

namespace primlet::core {

/// How one tensor of an operation is quantised.
class quantization {
public:
    quantization() = default;

    /// Takes the scales, zero points and groups of the tensor in `owner`, if it has any. The weights of a product may
    /// have offsets too, and a pack may hold their values.
    quantization(request& wanted, primlet_slot owner, int rank, bool of_product_weights = false);

    [[nodiscard]] const fixed_vector<parameter, 3>& parameters() const { return parameters_; }

    /// How many elements along this axis share a value.
    [[nodiscard]] std::int64_t group(int axis) const { return groups_[axis]; }
    [[nodiscard]] const dims& groups() const { return groups_; }

    /// Refuses groups along any of the first so many axes.
    void refuse_groups(int axes) const;

    /// Whether the description allows more than one value along this axis.
    [[nodiscard]] bool may_vary(int axis) const;

    /// Refuses values that do not fit a tensor of this shape.
    void check(shape_source inputs, const dims& shape) const;

private:
    dims groups_;
    fixed_vector<parameter, 3> parameters_;
};

} // namespace primlet::core
