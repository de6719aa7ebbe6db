// Normalises a suspect row in f64, whose range holds the square of any f32. See largest_trusted_factor.
#pragma once

#include "cpu/convert/tile_mover.hpp"

#include <optional>

namespace primlet::cpu {

/// One row, or a piece of it: x, or else x + residual.
struct careful_row {
    tile x;
    std::optional<tile> residual;
    std::int64_t columns;
};

class careful_norm {
public:
    careful_norm() = default;

    /// It measures a whole row.
    careful_norm(const tile_mover& mover, const careful_row& row, bool centres, double epsilon);

    /// `dst` may be exactly an input, and `shift` may be null.
    void write(const tile_mover& mover, const careful_row& piece, const float* scale, const float* shift,
               const tile& dst) const;

private:
    double mean_ = 0;
    double factor_ = 0;
};

} // namespace primlet::cpu
