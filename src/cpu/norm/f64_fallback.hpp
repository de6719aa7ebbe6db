// Normalises a row whose sums left the range of f32. It works in f64, whose range holds the square of any f32. See
// largest_trusted_factor.
#pragma once

#include "cpu/convert/tile_mover.hpp"

#include <optional>

namespace primlet::cpu::norm {

/// One row, or a piece of it: x, or else x + residual.
struct input_row {
    tile x;
    std::optional<tile> residual;
    std::int64_t columns;
};

class f64_norm {
public:
    f64_norm() = default;

    /// Finds the mean and the variance of a whole row.
    f64_norm(const tile_mover& mover, const input_row& row, bool centres, double epsilon);

    /// `dst` may be exactly an input, and `shift` may be null.
    void write(const tile_mover& mover, const input_row& piece, const float* scale, const float* shift,
               const tile& dst) const;

private:
    double mean_ = 0;
    double factor_ = 0;
};

} // namespace primlet::cpu::norm
