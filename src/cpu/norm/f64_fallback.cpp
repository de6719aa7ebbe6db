#include "cpu/norm/f64_fallback.hpp"

#include <cmath>
#include <numeric>
#include <span>

namespace primlet::cpu::norm {
namespace {

/// Calls visit(first column, elements) for each chunk of a row.
template <class Visit>
void for_each_chunk(const tile_mover& mover, const input_row& row, Visit visit) {
    constexpr std::int64_t chunk = 256;
    alignas(64) std::array<double, chunk> x;
    alignas(64) std::array<double, chunk> residual;
    for (std::int64_t first = 0; first < row.columns; first += chunk) {
        const std::int64_t count = std::min(chunk, row.columns - first);
        mover.move(row.x.from(0, first), tile::of(x.data(), 0), {1, count});
        if (row.residual) {
            mover.move(row.residual->from(0, first), tile::of(residual.data(), 0), {1, count});
            // The sum is rounded to f32 as in any other row, unless that overflows.
            std::transform(x.begin(), x.begin() + count, residual.begin(), x.begin(), [](double a, double b) {
                const float sum = static_cast<float>(a) + static_cast<float>(b);
                return std::isinf(sum) ? a + b : sum;
            });
        }
        visit(first, std::span{x}.first(count));
    }
}

template <class Term>
double mean_of(const tile_mover& mover, const input_row& row, Term term) {
    double sum = 0;
    for_each_chunk(mover, row, [&](std::int64_t /*first*/, std::span<double> x) {
        sum += std::transform_reduce(x.begin(), x.end(), 0.0, std::plus{}, term);
    });
    return sum / static_cast<double>(row.columns);
}

} // namespace

f64_norm::f64_norm(const tile_mover& mover, const input_row& row, bool centres, double epsilon)
    : mean_(centres ? mean_of(mover, row, std::identity{}) : 0),
      factor_(1 / std::sqrt(mean_of(mover, row, [&](double x) { return (x - mean_) * (x - mean_); }) + epsilon)) {}

void f64_norm::write(const tile_mover& mover, const input_row& piece, const float* scale, const float* shift,
                     const tile& dst) const {
    for_each_chunk(mover, piece, [&](std::int64_t first, std::span<double> x) {
        for (std::int64_t index = 0; index < std::ssize(x); ++index)
            x[index] =
                (x[index] - mean_) * factor_ * scale[first + index] + (shift != nullptr ? shift[first + index] : -0.0);
        mover.move(tile::of(x.data(), 0), dst.from(0, first), {1, std::ssize(x)});
    });
}

} // namespace primlet::cpu::norm
