#pragma once

#include "core/axes.hpp"
#include "core/operation.hpp"

namespace primlet::core {

/// output = f(x), f(x, y), or f(x) * y if there is a y and f takes none.
struct eltwise_problem {
    enum role : std::uint8_t { x, y, output };

    primlet_post_op function;
    bool has_y;
    std::array<const tensor*, 3> tensors; ///< By role. Without a y, that is x again.
    shared_axes<3> axes;                  ///< In the output's memory order.
};

/// The function of eltwise, binary or gated_activation, with that operation's default.
primlet_post_op take_function(request& wanted, primlet_op op);

/// eltwise, binary and gated_activation.
class eltwise final : public operation {
public:
    eltwise(request& wanted, primlet_op op);

    /// Refuses shapes that do not broadcast.
    [[nodiscard]] eltwise_problem problem(const arguments& args) const;

    [[nodiscard]] dims infer(shape_source inputs, primlet_slot output) const override;

private:
    primlet_slot x_;
    primlet_slot y_;
    primlet_post_op function_;
};

} // namespace primlet::core
