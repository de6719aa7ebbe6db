// The AMX kernel for integers whose scales change along K.
#pragma once

#include "cpu/matmul/tier/matrix_tile.hpp"
#include "cpu/matmul/tier/tiles.hpp"

namespace primlet::cpu::PRIMLET_TIER {

/// totals = before + one run's sums, scaled. `before` may be null.
template <int Vectors>
PRIMLET_INLINE void add_run(const run_terms runs, std::int64_t run, std::int64_t row, std::int64_t rows,
                            const float* sums, const float* before, float* totals) {
    vfloat scales[Vectors];
    vfloat zero_points[Vectors];
    for_each_of<Vectors>([&](int vector) {
        scales[vector] = load(runs.scales + run * runs.scales_step + vector * lanes);
        zero_points[vector] = load(runs.zero_points + run * runs.zero_points_step + vector * lanes);
    });
    for (std::int64_t at = 0, term = row * runs.row_stride + run; rows > 0; --rows, term += runs.row_stride) {
        const float row_sum = runs.row_sums[term];
        const float row_scale = runs.row_scales[term];
        PRIMLET_UNROLL
        for (int vector = 0; vector < Vectors; ++vector, at += lanes)
            store(totals + at, add_integer_run(before != nullptr ? load(before + at) : vfloat(0.0F),
                                               to_float(load_raw<vint>(sums + at)), zero_points[vector], row_sum,
                                               scales[vector], row_scale));
    }
}

/// For one panel. The vector units scale each run's sums while the next run is multiplied.
[[gnu::flatten]] inline void multiply_in_runs(const matrix_args& args) {
    const tile_args& corner = args.corner;
    const std::int64_t width = args.width;
    region_fetch fetch{args, corner.depth / args.step_bytes};
    alignas(cache_line) tile_sums sums;
    alignas(cache_line) tile_sums complete;
    claim_registers(args.rows, args.step_bytes);
    for (std::int64_t row = 0, height = 0; row < args.rows; row += height) {
        height = height_of_next(args.rows - row);
        matrix_tile<operands::s8_by_u8, kept::weights> tile{height, width, corner.a_stride};
        const float* before = corner.start != nullptr ? corner.start + row * width : nullptr;
        float* const totals = corner.c != nullptr ? corner.c + row * width : complete;
        const auto scale_run = [&](std::int64_t run) {
            width > lanes ? add_run<2>(corner.runs, run, row, height, sums, before, totals)
                          : add_run<1>(corner.runs, run, row, height, sums, before, totals);
            before = totals;
        };
        std::int64_t run = 0;
        for (std::int64_t k = 0; k < corner.depth; ++run) {
            tile.start(nullptr);
            for (const std::int64_t end = smaller(k + corner.runs.length, corner.depth); k < end;
                 k += args.step_bytes) {
                tile.add_step(corner.a + row * corner.a_stride + k, corner.b.data + k * width);
                fetch.step();
            }
            if (run > 0)
                scale_run(run - 1);
            tile.store(sums);
        }
        scale_run(run - 1);
        if (corner.c == nullptr)
            args.finish(args.context, {complete, width, row, height, corner.ending.column, false});
    }
    release_registers();
}

} // namespace primlet::cpu::PRIMLET_TIER
