#pragma once

#include "core/axes.hpp"
#include "core/operation.hpp"

namespace primlet::core {

struct rope_problem {
    enum role : std::uint8_t { src, positions, dst, roles };

    bool is_interleaved;
    double base;
    std::int64_t pairs;
    std::array<const tensor*, roles> tensors;
    const tensor* cos; ///< Null without tables, as is the next.
    const tensor* sin;
    shared_axis<roles> along;
    shared_axes<roles> rows; ///< In src's memory order.
};

class rope final : public operation {
public:
    explicit rope(request& wanted);

    /// Refuses shapes that do not fit together. The backend checks the positions against the tables.
    [[nodiscard]] rope_problem problem(const arguments& args) const;

    [[nodiscard]] dims infer(shape_source inputs, primlet_slot output) const override;

private:
    primlet_rope pairing_;
    double base_;
    std::int64_t rotated_;
};

} // namespace primlet::core
