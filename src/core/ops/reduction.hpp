#pragma once

#include "core/axes.hpp"
#include "core/operation.hpp"

namespace primlet::core {

/// A call in canonical form.
struct reduction_problem {
    primlet_reduction algorithm;
    data_type src_type;
    data_type dst_type;
    const std::byte* src;
    std::byte* dst;
    shared_axes<2> kept;    ///< Strides of src and dst, in src's memory order.
    shared_axes<1> reduced; ///< In memory order, except for the arg forms, whose index counts in logical order.

    [[nodiscard]] bool finds_index() const { return dst_type == PRIMLET_S64; }
};

class reduction final : public operation {
public:
    explicit reduction(request& wanted);

    [[nodiscard]] primlet_reduction algorithm() const { return algorithm_; }

    /// Refuses a dst of the wrong shape.
    [[nodiscard]] reduction_problem problem(const arguments& args) const;

    [[nodiscard]] dims infer(shape_source inputs, primlet_slot output) const override;

private:
    [[nodiscard]] bool reduces(int axis) const { return (axes_ >> axis & 1) != 0; }
    [[nodiscard]] bool finds_index() const { return algorithm_ >= PRIMLET_REDUCE_ARGMAX; }

    /// dst, with the reduced axes put back with size 1.
    [[nodiscard]] tensor dst_with_all_axes(const arguments& args) const;

    primlet_reduction algorithm_;
    bool keep_dims_;
    unsigned axes_ = 0; ///< One bit for each reduced axis.
};

} // namespace primlet::core
