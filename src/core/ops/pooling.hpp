#pragma once

#include "core/ops/pixel_operation.hpp"
#include "core/ops/window.hpp"

namespace primlet::core {

struct pooling_problem {
    primlet_pooling algorithm;
    bool is_adaptive; ///< If this is set, only the sizes in `axes` mean anything.
    image_pair images;
    window axes;
};

/// The inputs of one output of adaptive pooling.
inline range adaptive_window(const window_axis& axis, std::int64_t place) {
    const int128 start = int128{place} * axis.input;
    return {static_cast<std::int64_t>(start / axis.output),
            static_cast<std::int64_t>((start + axis.input + axis.output - 1) / axis.output)};
}

class pooling final : public pixel_operation {
public:
    explicit pooling(request& wanted);

    /// Refuses an image that no window fits, and a dst of the wrong shape.
    [[nodiscard]] pooling_problem problem(const arguments& args) const;

private:
    void adapt_to(request& wanted, const for_each_axis<std::int64_t>& outputs);
    [[nodiscard]] std::int64_t output_size(const dims& src, int axis, int spatial) const override;

    primlet_pooling algorithm_;
    bool ceil_mode_;
    bool is_adaptive_ = false;
    window axes_;
};

} // namespace primlet::core
