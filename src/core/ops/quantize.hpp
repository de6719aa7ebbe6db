#pragma once

#include "core/matrix_stack.hpp"
#include "core/ops/quantization.hpp"

namespace primlet::core {

/// A call in canonical form: a stack of matrices, in which each `group` rows of a column share a scale.
struct quantize_problem {
    std::int64_t rows;
    std::int64_t columns;
    std::int64_t group;
    dims batch;
    matrix_stack src;
    matrix_stack dst;
    matrix_stack scales;
    matrix_stack zero_points; ///< Its data is null if the range is symmetric.
    primlet_recipe recipe;
};

class quantize final : public operation {
public:
    explicit quantize(request& wanted);

    /// Refuses shapes that do not fit together.
    [[nodiscard]] quantize_problem problem(const arguments& args) const;

    [[nodiscard]] primlet_recipe recipe() const { return recipe_; }

    [[nodiscard]] dims infer(shape_source inputs, primlet_slot output) const override;

private:
    /// How many elements along an axis of src share a scale.
    [[nodiscard]] std::int64_t sharing(shape_source tensors, int axis) const;

    void check_values(shape_source tensors) const;

    primlet_recipe recipe_;
    quantization dst_;
};

} // namespace primlet::core
