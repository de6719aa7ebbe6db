#pragma once

#include "core/axes.hpp"
#include "core/ops/post_ops.hpp"

namespace primlet::core {

struct group_norm_problem {
    const tensor& src;
    const tensor& dst;
    const tensor* scale; ///< Null if absent, as is the next.
    const tensor* shift;
    std::int64_t groups;
    double epsilon;
    const post_op_chain& post_ops;
    shared_axes<2> pixels; ///< The spatial axes of src and dst, in src's memory order.
};

class group_norm final : public operation {
public:
    explicit group_norm(request& wanted);

    [[nodiscard]] std::int64_t groups() const { return groups_; }

    /// Refuses shapes that do not fit together.
    [[nodiscard]] group_norm_problem problem(const arguments& args) const;

    [[nodiscard]] dims infer(shape_source inputs, primlet_slot output) const override;

private:
    std::int64_t groups_;
    double epsilon_;
    post_op_chain post_ops_;
};

} // namespace primlet::core
