#pragma once

#include "core/axes.hpp"
#include "core/operation.hpp"

namespace primlet::core {

struct scatter_problem {
    const tensor& src;
    const tensor& indices;
    const tensor& dst;
    const tensor* scales; ///< Null if there are none.
    bool finds_scales;
    shared_axes<2> picks{};   ///< With the strides of the indices and of src, in the order of the writes.
    shared_axes<2> slots{};   ///< With those of dst and of the scales, in the order in which slots are counted.
    shared_axes<3> row{};     ///< With those of src, dst and the scales, in dst's memory order, and without `columns`.
    shared_axis<3> columns{}; ///< The innermost axis of a row. With scales it is the last, whose elements share one.
};

class scatter final : public operation {
public:
    explicit scatter(request& wanted);

    /// Refuses shapes that do not fit together. The backend checks the indices.
    [[nodiscard]] scatter_problem problem(const arguments& args) const;

    [[nodiscard]] dims infer(shape_source inputs, primlet_slot output) const override;

private:
    /// Returns the number of dst's leading axes, through which slots are counted.
    int check_shapes(shape_source tensors) const;

    bool finds_scales_;
};

} // namespace primlet::core
