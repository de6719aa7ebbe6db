// Turns the sums of a group into the coefficients that normalise it.
#pragma once

#include "cpu/group_norm/kernels.hpp"

#include <algorithm>
#include <cmath>

namespace primlet::cpu::group_norm {

/// The means of x - pivot and of its square.
struct moments {
    moments(const sums& total, double count) : mean(total.values / count), square(total.squares / count) {}

    [[nodiscard]] double variance() const { return std::max(square - mean * mean, 0.0); }

    /// Whether sums in f32 have neither overflowed, nor lost bits to underflow that epsilon does not cover.
    [[nodiscard]] bool are_in_range(double epsilon) const {
        return std::isfinite(square) && square + epsilon > 0x1p-100;
    }

    /// Otherwise the variance would lose over two bits, and the group is measured again from its mean.
    [[nodiscard]] bool are_accurate(double epsilon) const { return mean * mean <= 0.7 * (square + epsilon); }

    double mean;
    double square;
};

/// A normalised element is (x - pivot) * gain * factor + offset.
struct group_state {
    void finish(const moments& found, double epsilon) {
        // A constant group gives 0. The gain for a tiny epsilon could make its pivot overflow.
        const bool vanishes = found.square == 0 && epsilon > 0 && epsilon < 0x1p-40;
        const double scale = vanishes ? 0 : 1 / std::sqrt(found.variance() + epsilon);
        if (vanishes)
            pivot = gain = 0;
        else if (std::isfinite(scale) && (scale > 0x1p20 || scale < 0x1p-20))
            gain = std::ldexp(1.0F, std::clamp(std::ilogb(scale), -126, 126));
        factor = static_cast<float>(vanishes ? 0 : scale / gain);
        offset = static_cast<float>(-found.mean * scale);
        is_finished = true;
    }

    [[nodiscard]] bool is_plain() const { return pivot == 0 && gain == 1; }

    float pivot = 0; ///< An estimate of the mean, which keeps the variance from cancelling.
    float gain = 1;  ///< A power of two, or 0.
    float factor = 0;
    float offset = 0;
    bool is_finished = false;
};

} // namespace primlet::cpu::group_norm
