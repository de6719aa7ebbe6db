#pragma once

#include "core/layout.hpp"
#include "core/operation.hpp"

namespace primlet::core {

/// A call in canonical form: src and mask as two sequences of the same length.
struct masked_select_problem {
    std::int64_t elements;
    int element_bytes;
    const std::byte* src;
    layout src_layout;
    const std::uint8_t* mask;
    layout mask_layout;
    std::byte* dst;
    std::int64_t dst_stride;
    std::int64_t capacity;
    std::int64_t* count;
};

class masked_select final : public operation {
public:
    explicit masked_select(request& wanted);

    /// Refuses shapes that do not broadcast together.
    [[nodiscard]] static masked_select_problem problem(const arguments& args);

    [[nodiscard]] dims infer(shape_source inputs, primlet_slot output) const override;
};

} // namespace primlet::core
