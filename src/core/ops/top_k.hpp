#pragma once

#include "core/axes.hpp"
#include "core/operation.hpp"

namespace primlet::core {

/// A call in canonical form.
struct top_k_problem {
    enum role : std::uint8_t { src, dst, indices };

    std::int64_t k;
    bool largest;
    std::array<const tensor*, 3> tensors; ///< By role.
    shared_axis<3> along;                 ///< Its size is that of src.
    shared_axes<3> rows;                  ///< In src's memory order.
};

class top_k final : public operation {
public:
    /// Backends may count a few times k candidates in 32 bits.
    static constexpr std::int64_t largest_k = std::int64_t{1} << 29;

    explicit top_k(request& wanted);

    /// Refuses shapes that do not fit together.
    [[nodiscard]] top_k_problem problem(const arguments& args) const;

    [[nodiscard]] std::int64_t k() const { return k_; }
    [[nodiscard]] int axis() const { return axis_; }

    [[nodiscard]] dims infer(shape_source inputs, primlet_slot output) const override;

private:
    std::int64_t k_;
    bool largest_;
    int axis_ = 0;
    data_type index_type_{};
};

} // namespace primlet::core
