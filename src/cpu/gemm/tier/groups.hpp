// The micro-kernel for scales that change along K. See group_terms.
#pragma once

#include "cpu/gemm/tier/tiles.hpp"

namespace primlet::cpu::gemm::PRIMLET_TIER {

/// The part of group_terms that belongs to one group of one tile. Those that are not used point anywhere.
struct tile_terms {
    const float* scales;
    const float* zero_points;
    const float* mins;
    const float* row_scales;
    const float* row_sums;
    std::int64_t row_stride;
    bool has_zero_points;
    bool has_mins;
    bool has_row_scales;
};

/// For a tile that starts at this row of the terms.
PRIMLET_INLINE tile_terms terms_of(const group_terms& groups, std::int64_t group, std::int64_t row) {
    const auto of_columns = [=](dense_rows<const float> all) { return all.data + group * all.stride; };
    const std::int64_t first = row * groups.row_stride + group;
    return {of_columns(groups.scales), of_columns(groups.zero_points),
            of_columns(groups.mins),   groups.row_scales + first,
            groups.row_sums + first,   groups.row_stride,
            groups.has_zero_points,    groups.has_mins,
            groups.has_row_scales};
}

/// c = before + what one group's sums stand for. Both have rows as wide as the tile. Each step passes over the whole
/// tile, so one that is left out costs only a branch.
template <bool AreIntegers, int Rows, int Vectors>
PRIMLET_INLINE void add_group(register_tile<vfloat, Rows, Vectors>& tile, tile_terms terms, const float* before,
                              float* c) {
    const auto of_row = [stride = terms.row_stride](const float* all, int row) { return vfloat(all[row * stride]); };
    const bool has_row_scales = AreIntegers && terms.has_row_scales;
    if (AreIntegers && terms.has_zero_points)
        tile.for_each([=](vfloat& own, int row, int vector) {
            own = mul_add(load(terms.zero_points + vector * lanes), of_row(terms.row_sums, row), own);
        });
    const auto add_scaled = [=](vfloat& own, int row, int vector, vfloat scale) {
        own = mul_add(own, scale, load(before + (row * Vectors + vector) * lanes));
    };
    if (has_row_scales) // A sum times either scale alone could overflow.
        tile.for_each([=](vfloat& own, int row, int vector) {
            add_scaled(own, row, vector, load(terms.scales + vector * lanes) * of_row(terms.row_scales, row));
        });
    else
        tile.for_each([=](vfloat& own, int row, int vector) {
            add_scaled(own, row, vector, load(terms.scales + vector * lanes));
        });
    if (terms.has_mins) {
        // Otherwise GCC keeps the rows' terms as scalars, and the steps above must shuffle them into vectors.
        asm("" : "+r"(terms.row_sums), "+r"(terms.row_scales));
        PRIMLET_UNROLL
        for (int row = 0; row < Rows; ++row) {
            const vfloat sum = has_row_scales ? of_row(terms.row_sums, row) * of_row(terms.row_scales, row)
                                              : of_row(terms.row_sums, row);
            PRIMLET_UNROLL
            for (int vector = 0; vector < Vectors; ++vector)
                tile.sums[row][vector] = mul_add(load(terms.mins + vector * lanes), sum, tile.sums[row][vector]);
        }
    }
    tile.for_each([=](vfloat& own, int row, int vector) { store(c + (row * Vectors + vector) * lanes, own); });
}

PRIMLET_INLINE void prefetch_next_scales(const group_terms& groups, std::int64_t group) {
    const prefetch_walk& next = groups.next_scales;
    for (std::int64_t line = 0; line < next.count; ++line)
        prefetch_to_l2(next.first + group * next.step + line * cache_line);
}

/// What a tile's totals are before its first group.
alignas(cache_line) constexpr float no_totals[max_tile_floats]{};

/// The totals stay in c, and only a group's sums in registers.
template <class Product, int PanelVectors, int Rows, int Vectors>
[[gnu::flatten]] void multiply_tile_in_groups(const tile_args& args) {
    static_assert(Vectors <= max_grouped_vectors);
    static_assert(Product::longest_run == 0 || Product::longest_run >= 8, "A sum must hold a group of 32.");
    using sum = typename Product::sum;
    tile_walk<Product, PanelVectors, Rows, Vectors> walk{args};
    const group_terms& groups = args.groups;
    const float* before = args.start != nullptr ? args.start : no_totals;
    for (std::int64_t group = 0, left = args.depth; left > 0; ++group, left -= groups.length) {
        register_tile<sum, Rows, Vectors> tile;
        tile.clear();
        if (Rows <= 4) // Taller tiles have time to wait.
            prefetch_next_scales(groups, group);
        walk.add_products(tile, smaller(left, groups.length),
                          {.zero_points = terms_of(groups, group, 0).zero_points, .table = groups.table});

        register_tile<vfloat, Rows, Vectors> reals;
        PRIMLET_UNROLL
        for (int index = 0; index < Rows * Vectors; ++index)
            reals.sums[index / Vectors][index % Vectors] = Product::total(tile.sums[index / Vectors][index % Vectors]);
        add_group<!std::is_same_v<sum, vfloat>>(reals, terms_of(groups, group, 0), before, args.c);
        before = args.c;
    }
}

} // namespace primlet::cpu::gemm::PRIMLET_TIER
