// The AMX kernel for integers whose scales change along K.
#pragma once

#include "cpu/gemm/tier/groups.hpp"
#include "cpu/gemm/tier/x86/amx_edges.hpp"

namespace primlet::cpu::gemm::PRIMLET_TIER {

/// totals = before + one group's sums, scaled, for so many rows from this one on. `before` may be null.
template <int Vectors, int Rows = 8>
PRIMLET_INLINE void add_stored_group(const group_terms& groups, std::int64_t group, std::int64_t row, std::int64_t rows,
                                     const float* sums, const float* before, float* totals) {
    constexpr int floats = Rows * Vectors * lanes;
    before = before != nullptr ? before : no_totals;
    for (; rows >= Rows; rows -= Rows, row += Rows, sums += floats, before += floats, totals += floats) {
        register_tile<vfloat, Rows, Vectors> tile;
        tile.for_each([=](vfloat& own, int index, int vector) {
            own = to_float(load_raw<vint>(sums + (index * Vectors + vector) * lanes));
        });
        add_group<true>(tile, terms_of(groups, group, row), before, totals);
    }
    if constexpr (Rows > 1)
        add_stored_group<Vectors, 1>(groups, group, row, rows, sums, before, totals);
}

/// It takes one panel. The vector units scale each group's sums while the next group is multiplied.
[[gnu::flatten]] inline void multiply_in_groups(const matrix_args& args) {
    const tile_args& corner = args.corner;
    const std::int64_t width = args.width;
    const std::int64_t step_bytes = step_bytes_for(corner.groups.length);
    region_fetch fetch{args, corner.depth / step_bytes};
    alignas(cache_line) tile_sums sums;
    alignas(cache_line) tile_sums complete;
    const register_shapes earlier = claim_registers(args.rows, step_bytes);
    for (std::int64_t row = 0, height = 0; row < args.rows; row += height) {
        height = height_of_next(args.rows - row);
        matrix_tile<operands::s8_by_u8, kept::weights> tile{height, width, corner.a_stride};
        const float* before = corner.start != nullptr ? corner.start + row * width : nullptr;
        float* const totals = corner.c != nullptr ? corner.c + row * width : complete;
        const auto scale_group = [&](std::int64_t group) {
            width > lanes ? add_stored_group<2>(corner.groups, group, row, height, sums, before, totals)
                          : add_stored_group<1>(corner.groups, group, row, height, sums, before, totals);
            before = totals;
        };
        std::int64_t group = 0;
        for (std::int64_t k = 0; k < corner.depth; ++group) {
            tile.start(nullptr);
            for (const std::int64_t end = smaller(k + corner.groups.length, corner.depth); k < end; k += step_bytes) {
                tile.add_step(corner.a + row * corner.a_stride + k, corner.b.data + k * width);
                fetch.step();
            }
            if (group > 0)
                scale_group(group - 1);
            tile.store(sums);
        }
        scale_group(group - 1);
        if (corner.c == nullptr)
            args.finish(args.context, {complete, width, row, height, corner.fused.column, false});
    }
    return_registers(earlier);
}

} // namespace primlet::cpu::gemm::PRIMLET_TIER
