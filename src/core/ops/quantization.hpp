#pragma once

#include "core/operation.hpp"

namespace primlet::core {

/// How one tensor of an operation is quantised.
class quantization {
public:
    quantization() = default;

    /// Takes the scales, zero points and groups of the tensor in `owner`, if it has any.
    quantization(request& wanted, primlet_slot owner, int rank);

    [[nodiscard]] const fixed_vector<parameter, 2>& parameters() const { return parameters_; }

    /// How many elements along this axis share a value.
    [[nodiscard]] std::int64_t group(int axis) const { return groups_[axis]; }

    /// Whether the description allows more than one value along this axis.
    [[nodiscard]] bool may_vary(int axis) const;

    /// Refuses scales and zero points that do not fit a tensor of this shape.
    void check(shape_source inputs, const dims& shape) const;

private:
    dims groups_;
    fixed_vector<parameter, 2> parameters_;
};

} // namespace primlet::core
