#pragma once

#include "core/axes.hpp"
#include "core/operation.hpp"

namespace primlet::core {

/// A call in canonical form. Going backward, the input is the forward pass's output.
struct softmax_problem {
    enum role : std::uint8_t { input, gradient, output };

    primlet_softmax algorithm;
    bool backward;
    std::array<const tensor*, 3> tensors; ///< By role. Going forward, the gradient is the input again.
    shared_axis<3> along;
    shared_axes<3> rows; ///< In the input's memory order.
};

class softmax : public operation {
public:
    explicit softmax(request& wanted)
        : softmax(wanted, PRIMLET_OP_SOFTMAX, {PRIMLET_ARG_SRC, PRIMLET_ARG_SRC, PRIMLET_ARG_DST}) {}

    /// Refuses shapes that differ.
    [[nodiscard]] softmax_problem problem(const arguments& args) const;

    [[nodiscard]] int axis() const { return axis_; }

    [[nodiscard]] dims infer(shape_source inputs, primlet_slot output) const override;

protected:
    softmax(request& wanted, primlet_op op, const std::array<primlet_slot, 3>& slots);

private:
    std::array<primlet_slot, 3> slots_; ///< By role.
    primlet_softmax algorithm_;
    int axis_ = 0;
};

class softmax_backward final : public softmax {
public:
    explicit softmax_backward(request& wanted)
        : softmax(wanted, PRIMLET_OP_SOFTMAX_BACKWARD, {PRIMLET_ARG_DST, PRIMLET_ARG_DIFF_DST, PRIMLET_ARG_DIFF_SRC}) {}
};

} // namespace primlet::core
