#pragma once

#include "core/axes.hpp"
#include "core/operation.hpp"

namespace primlet::core {

struct norm_problem {
    enum role : std::uint8_t { src, residual, dst, sum, roles };

    bool centres; ///< False for rms_norm.
    double epsilon;
    std::array<const tensor*, roles> tensors; ///< Null if absent, as are the next two.
    const tensor* scale;
    const tensor* shift;
    shared_axis<roles> along;
    shared_axes<roles> rows; ///< In src's memory order.
};

/// layer_norm and rms_norm.
class norm final : public operation {
public:
    norm(request& wanted, primlet_op op);

    /// Refuses shapes that do not fit together.
    [[nodiscard]] norm_problem problem(const arguments& args) const;

    [[nodiscard]] dims infer(shape_source inputs, primlet_slot output) const override;

private:
    double epsilon_;
};

} // namespace primlet::core
