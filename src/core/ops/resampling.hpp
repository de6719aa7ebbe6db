#pragma once

#include "core/ops/pixel_operation.hpp"

namespace primlet::core {

/// Where the pixels of dst lie in src along one axis, in which the centre of pixel i is at i.
struct resampling_axis {
    /// Where an output lies, within the image.
    [[nodiscard]] double position_of(std::int64_t place) const {
        return std::clamp(scaled(place) - centre, 0.0, static_cast<double>(input - 1));
    }

    [[nodiscard]] std::int64_t nearest_to(std::int64_t place) const {
        return std::min(static_cast<std::int64_t>(scaled(place) + rounding), input - 1);
    }

    std::int64_t input;

    /// So many inputs make so many outputs. Dividing last keeps a whole position exact.
    double inputs;
    double outputs;

    double centre;   ///< How far the centre of the first pixel is from the point at which the images meet.
    double rounding; ///< What the nearest pixel needs besides.

private:
    [[nodiscard]] double scaled(std::int64_t place) const {
        return (static_cast<double>(place) + centre) * inputs / outputs;
    }
};

struct resampling_problem {
    primlet_resampling algorithm;
    image_pair images;
    for_each_axis<resampling_axis> axes;
};

class resampling final : public pixel_operation {
public:
    explicit resampling(request& wanted);

    /// Refuses an image that a factor shrinks to nothing, and a dst of the wrong shape.
    [[nodiscard]] resampling_problem problem(const arguments& args) const;

private:
    [[nodiscard]] std::int64_t output_size(const dims& src, int axis, int spatial) const override;

    primlet_resampling algorithm_;
    primlet_coordinates coordinates_;
    std::optional<for_each_axis<std::int64_t>> outputs_;
    for_each_axis<double> factors_{1, 1, 1}; ///< They apply if there are no `outputs_`.
};

} // namespace primlet::core
