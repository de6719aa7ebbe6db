// What a primitive keeps for its calls: the kernels of its machine, and the terms of its math mode.
#pragma once

#include "cpu/attention/panels.hpp"
#include "cpu/attention/terms.hpp"

#include <cfloat>
#include <cmath>
#include <utility>

namespace primlet::cpu::attention {

struct toolkit {
    toolkit(const machine& host, const core::attention& op)
        : kernels(kernels_for(host.instructions)), matrix(avx512_amx::matrix_if_usable(host.instructions)),
          terms(matrix != nullptr ? plan_terms(op) : term_plan{}), panels(host), mover_(host.instructions) {}

    /// A head may have a size of 0.
    void move(const tile& from, const tile& to, tile_size size) const {
        if (size.rows > 0 && size.columns > 0)
            mover_.move(from, to, size);
    }

    /// The rows are f32, and padded to whole vectors.
    void multiply(const tile& rows, const tile& factors, tile_size size) const {
        mover_.combine(rows, arithmetic::multiply, factors, size);
    }

    /// A scale too small for f32 makes every row suspect.
    static float scale_of(const core::attention_problem& problem) {
        return problem.scale != 0 && std::abs(problem.scale) < FLT_MIN ? NAN : static_cast<float>(problem.scale);
    }
    void scale(float* values, std::int64_t count, const core::attention_problem& problem) const {
        multiply(tile::of(values, 0), tile::repeating(scale_of(problem)), {1, count});
    }

    /// The rows are dense f32.
    [[nodiscard]] bool is_finite(const tile& rows, tile_size size) const {
        return kernels.is_finite(reinterpret_cast<const float*>(rows.data), rows.row_stride, size.rows, size.columns);
    }

    const vector_kernels& kernels;
    const matrix_kernels* matrix; ///< Null without a matrix unit.
    term_plan terms;              ///< It has no products if many queries use FMA.
    panel_multiplier panels;

private:
    tile_mover mover_;
};

/// Cuts arrays of floats from a workspace, each on a cache line. It hands out offsets, so it also sizes one.
struct float_arena {
    std::int64_t take(std::int64_t count) { return std::exchange(end, end + core::round_up(count, 16)); }

    /// With a page to spare, which keeps one task's prefetches away from the next one's lines.
    [[nodiscard]] std::int64_t task_floats() const { return end + 1024; }

    std::int64_t end = 0;
};

} // namespace primlet::cpu::attention
