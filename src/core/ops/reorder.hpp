#pragma once

#include "core/axes.hpp"
#include "core/ops/quantization.hpp"

namespace primlet::core {

/// A call in canonical form: dst = (src - src_zero_points) * src_scales / dst_scales + dst_zero_points.
struct reorder_problem {
    enum role : std::uint8_t { src, dst, src_zero_points, src_scales, dst_scales, dst_zero_points, roles };

    std::array<const tensor*, roles> tensors; ///< Null if absent.
    shared_axes<roles> axes;                  ///< In src's memory order.
    bool quantizes;
    bool saturate;

    [[nodiscard]] shared_axes<2> axes_of_src_and_dst() const { return of_src_and_dst(axes); }
    [[nodiscard]] static shared_axes<2> of_src_and_dst(const shared_axes<roles>& some);
};

/// A problem as a stack of matrices. Their columns run along src, and their rows along dst if it is ordered
/// differently.
struct reorder_matrices {
    /// For a problem that is not empty. Without a transpose, the rows are chosen to give `enough` elements if they can.
    reorder_matrices(const reorder_problem& problem, std::int64_t enough);

    shared_axes<reorder_problem::roles> outer;
    shared_axis<reorder_problem::roles> columns;
    shared_axis<reorder_problem::roles> rows;
    bool transposes;
};

class reorder final : public operation {
public:
    explicit reorder(request& wanted);

    /// Refuses shapes that do not fit together.
    [[nodiscard]] reorder_problem problem(const arguments& args) const;

    [[nodiscard]] dims infer(shape_source inputs, primlet_slot output) const override;

private:
    quantization src_;
    quantization dst_;
    bool saturate_;
};

} // namespace primlet::core
