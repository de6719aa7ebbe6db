#pragma once

#include "core/axes.hpp"
#include "core/operation.hpp"

namespace primlet::core {

struct gather_problem {
    const tensor& table;
    const tensor& indices;
    const tensor& dst;
    shared_axes<2> picks; ///< With the strides of the indices and of dst, in dst's memory order.
    shared_axes<2> row;   ///< With those of the table and of dst. Any blocks run along the innermost.
};

class gather final : public operation {
public:
    explicit gather(request& wanted);

    /// Refuses shapes that do not fit together. The backend checks the indices.
    [[nodiscard]] gather_problem problem(const arguments& args) const;

    [[nodiscard]] dims infer(shape_source inputs, primlet_slot output) const override;
};

} // namespace primlet::core
