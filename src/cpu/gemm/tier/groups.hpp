// The micro-kernel for scales that change along K. See group_terms.
#pragma once

#include "cpu/gemm/tier/tiles.hpp"

namespace primlet::cpu::gemm::PRIMLET_TIER {

/// What one group's integer sums add to a total.
PRIMLET_INLINE vfloat add_integer_group(vfloat total, vfloat sum, vfloat zero_point, float row_sum, vfloat scale,
                                        float row_scale) {
    return mul_add(mul_add(zero_point, vfloat(row_sum), sum), scale * row_scale, total);
}

/// The totals stay in c, and only a group's sums in registers.
template <class Product, int PanelVectors, int Rows, int Vectors>
[[gnu::flatten]] void multiply_tile_in_groups(const tile_args& args) {
    static_assert(Vectors <= max_grouped_vectors);
    using sum = typename Product::sum;
    tile_walk<Product, PanelVectors, Rows, Vectors> walk{args};
    const group_terms& groups = args.groups;
    for (std::int64_t group = 0, left = args.depth; left > 0; ++group, left -= groups.length) {
        register_tile<sum, Rows, Vectors> tile;
        tile.clear();
        const float* const zero_points = groups.zero_points.data + group * groups.zero_points.stride;
        const prefetch_walk& next = groups.next_scales;
        for (std::int64_t line = 0; Rows <= 4 && line < next.count; ++line) // Taller tiles have time to wait.
            prefetch_to_l2(next.first + group * next.step + line * cache_line);
        walk.add_products(tile, smaller(left, groups.length), zero_points);

        static constexpr float zeros[Rows * Vectors * lanes]{};
        const float* const before = group > 0 ? args.c : args.start != nullptr ? args.start : zeros;
        const float* const scales = groups.scales.data + group * groups.scales.stride;
        float* const c = args.c;
        const float* const row_sums = groups.row_sums + group;
        const float* const row_scales = groups.row_scales + group;
        const std::int64_t row_stride = groups.row_stride;
        PRIMLET_UNROLL
        for (int row = 0; row < Rows; ++row) {
            constexpr bool is_float = std::is_same_v<sum, vfloat>;
            const float row_sum = is_float ? 0 : row_sums[row * row_stride];
            const float row_scale = is_float ? 1 : row_scales[row * row_stride];
            PRIMLET_UNROLL
            for (int vector = 0; vector < Vectors; ++vector) {
                const int place = (row * Vectors + vector) * lanes;
                const vfloat own = Product::total(tile.sums[row][vector]);
                const vfloat scale = load(scales + vector * lanes);
                store(c + place, is_float
                                     ? mul_add(own, scale, load(before + place))
                                     : add_integer_group(load(before + place), own, load(zero_points + vector * lanes),
                                                         row_sum, scale, row_scale));
            }
        }
    }
}

} // namespace primlet::cpu::gemm::PRIMLET_TIER
