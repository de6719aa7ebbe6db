// The micro-kernel for scales that change along K. See group_terms.
#pragma once

#include "cpu/gemm/tier/tiles.hpp"

namespace primlet::cpu::gemm::PRIMLET_TIER {

/// c = before + what one group's sums stand for. Both have rows as wide as the tile, which starts at this row of the
/// terms. Each step passes over the whole tile, so one that is left out costs only a branch.
template <bool AreIntegers, int Rows, int Vectors>
PRIMLET_INLINE void add_group(register_tile<vfloat, Rows, Vectors>& tile, const group_terms& groups, std::int64_t group,
                              std::int64_t first_row, const float* before, float* c) {
    const std::int64_t row_stride = groups.row_stride;
    const auto of_row = [=](const float* terms, int row) {
        return vfloat(terms[(first_row + row) * row_stride + group]);
    };
    const auto of_columns = [=](dense_rows<const float> terms) { return terms.data + group * terms.stride; };
    const float* const row_sums = groups.row_sums;
    const float* const row_scales = AreIntegers ? groups.row_scales : nullptr;

    if (AreIntegers && groups.correction == zero_point_correction::by_column)
        tile.for_each([=, points = of_columns(groups.zero_points)](vfloat& own, int row, int vector) {
            own = mul_add(load(points + vector * lanes), of_row(row_sums, row), own);
        });
    const float* const scales = of_columns(groups.scales);
    const auto add_scaled = [=](vfloat& own, int row, int vector, vfloat scale) {
        own = mul_add(own, scale, load(before + (row * Vectors + vector) * lanes));
    };
    if (row_scales != nullptr) // A sum times either scale alone could overflow.
        tile.for_each([=](vfloat& own, int row, int vector) {
            add_scaled(own, row, vector, load(scales + vector * lanes) * of_row(row_scales, row));
        });
    else
        tile.for_each(
            [=](vfloat& own, int row, int vector) { add_scaled(own, row, vector, load(scales + vector * lanes)); });
    if (groups.mins.data != nullptr) {
        const float* const mins = of_columns(groups.mins);
        PRIMLET_UNROLL
        for (int row = 0; row < Rows; ++row) {
            const vfloat sum =
                row_scales != nullptr ? of_row(row_sums, row) * of_row(row_scales, row) : of_row(row_sums, row);
            PRIMLET_UNROLL
            for (int vector = 0; vector < Vectors; ++vector)
                tile.sums[row][vector] = mul_add(load(mins + vector * lanes), sum, tile.sums[row][vector]);
        }
    }
    tile.for_each([=](vfloat& own, int row, int vector) { store(c + (row * Vectors + vector) * lanes, own); });
}

/// What a tile's totals are before its first group.
alignas(cache_line) constexpr float no_totals[max_tile_floats]{};

/// The totals stay in c, and only a group's sums in registers.
template <class Product, int PanelVectors, int Rows, int Vectors>
[[gnu::flatten]] void multiply_tile_in_groups(const tile_args& args) {
    static_assert(Vectors <= max_grouped_vectors);
    using sum = typename Product::sum;
    tile_walk<Product, PanelVectors, Rows, Vectors> walk{args};
    const group_terms& groups = args.groups;
    const float* before = args.start != nullptr ? args.start : no_totals;
    for (std::int64_t group = 0, left = args.depth; left > 0; ++group, left -= groups.length) {
        register_tile<sum, Rows, Vectors> tile;
        if (Product::takes_starts && groups.correction == zero_point_correction::by_start)
            tile.for_each([starts = groups.row_sums + group, stride = groups.row_stride](sum& own, int row, int) {
                own = broadcast_word<sum>(reinterpret_cast<const std::byte*>(starts + row * stride));
            });
        else
            tile.clear();
        const prefetch_walk& next = groups.next_scales;
        for (std::int64_t line = 0; Rows <= 4 && line < next.count; ++line) // Taller tiles have time to wait.
            prefetch_to_l2(next.first + group * next.step + line * cache_line);
        walk.add_products(
            tile, smaller(left, groups.length),
            {.zero_points = groups.zero_points.data + group * groups.zero_points.stride, .table = groups.table});

        register_tile<vfloat, Rows, Vectors> reals;
        PRIMLET_UNROLL
        for (int index = 0; index < Rows * Vectors; ++index)
            reals.sums[index / Vectors][index % Vectors] = Product::total(tile.sums[index / Vectors][index % Vectors]);
        add_group<!std::is_same_v<sum, vfloat>>(reals, groups, group, 0, before, args.c);
        before = args.c;
    }
}

} // namespace primlet::cpu::gemm::PRIMLET_TIER
