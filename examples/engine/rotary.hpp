// Rotary position embedding, plain or with Llama 3's scaling.
#pragma once

#include "layers.hpp"

namespace example {

class rotary {
public:
    /// For heads of `size` elements of this type, at positions below `longest`.
    rotary(stream& on, const fields& config, data_type type, std::int64_t size, std::int64_t longest);

    /// Turns [tokens, heads, size] in place.
    void operator()(stream& on, const mutable_view& heads, const const_view& positions) const {
        turn_.execute(on, {.src = heads,
                           .positions = split_axis(positions, 0, heads.shape()[0]),
                           .dst = heads,
                           .cos = table(0),
                           .sin = table(1)});
    }

private:
    [[nodiscard]] const_view table(std::int64_t which) const {
        return tables_ ? pick(tables_->view(), 0, which) : const_view{};
    }

    std::optional<memory> tables_; ///< [cos or sin, positions, size / 2], if the frequencies are scaled.
    rope turn_;
};

} // namespace example
