// The f32 micro-kernels for an N of one vector or less, where each element of src is used only once or a few times.
#pragma once

#include "cpu/gemm/tier/tiles.hpp"

namespace primlet::cpu::gemm::PRIMLET_TIER {

/// Each row has a pointer of its own, since Intel fuses a load with its multiply-add only if the address has no index.
template <int Rows>
struct thin_walk {
    const float* rows[Rows];
    const std::byte* b;
    std::int64_t b_stride;
    int columns;

    /// These are plain loops, since GCC keeps the tile in memory if nested lambdas capture it.
    template <int Steps>
    PRIMLET_INLINE void add_products(register_tile<vfloat, Rows, 1>& tile) {
        PRIMLET_UNROLL
        for (int step = 0; step < Steps; ++step) {
            const vfloat weights = load_first(reinterpret_cast<const float*>(b), columns);
            b += b_stride;
            asm("" : "+r"(b));
            PRIMLET_UNROLL
            for (int row = 0; row < Rows; ++row)
                tile.sums[row][0] = mul_add(vfloat(rows[row][step]), weights, tile.sums[row][0]);
        }
        PRIMLET_UNROLL
        for (int row = 0; row < Rows; ++row) {
            const float* next = rows[row] + Steps;
            asm("" : "+r"(next)); // Or GCC brings the indices back.
            rows[row] = next;
        }
    }
};

/// A tile that is one vector wide, for a tier with masks. Each multiply-add broadcasts its element of src from memory.
template <int Rows>
[[gnu::flatten]] void multiply_thin_tile(const tile_args& args) {
    register_tile<vfloat, Rows, 1> tile;
    start_tile(tile, args.start);
    thin_walk<Rows> walk{{}, args.b.data, args.b.stride, args.columns};
    const std::byte* a = args.a;
    PRIMLET_UNROLL
    for (int row = 0; row < Rows; ++row, a += args.a_stride) {
        asm("" : "+r"(a));
        walk.rows[row] = reinterpret_cast<const float*>(a);
    }
    // The hardware does not follow several short rows of one page, so this tile prefetches the next one's.
    const bool prefetches = args.a_stride == args.depth * word_bytes;
    constexpr int iteration_bytes = 4 * word_bytes * Rows;
    std::uintptr_t below = address_of(a);
    for (std::int64_t left = args.depth >> 2; left > 0; --left, below += iteration_bytes) {
        if (prefetches)
            prefetch_lines<iteration_bytes>(below);
        walk.template add_products<4>(tile);
    }
    for (std::int64_t rest = args.depth & 3; rest > 0; --rest)
        walk.template add_products<1>(tile);
    store_tile(tile, args);
}

/// A tile for formats::f32_columns, whose lanes run along K. Each row of `start` and c is one vector. Here the bits do
/// depend on where K is cut.
template <int Rows, int Columns>
[[gnu::flatten]] void multiply_dot_tile(const tile_args& args) {
    constexpr int groups = (Rows * Columns + lanes - 1) / lanes;
    vfloat sums[groups * lanes];
    for_each_of<groups * lanes>([&](int index) { sums[index] = vfloat(0.0F); });
    const auto add_products = [&](std::int64_t k, auto load_part) {
        for_each_of<Rows * Columns>([&](int index) {
            sums[index] = mul_add(
                load_part(reinterpret_cast<const float*>(args.a + index / Columns * args.a_stride) + k),
                load_part(reinterpret_cast<const float*>(args.b.data + index % Columns * args.b.panel_stride) + k),
                sums[index]);
        });
    };
    std::int64_t k = 0;
    for (; k + lanes <= args.depth; k += lanes)
        add_products(k, [](const float* from) { return load(from); });
    if (const int rest = static_cast<int>(args.depth - k); rest > 0)
        add_products(k, [=](const float* from) { return load_first(from, rest); });

    float totals[groups * lanes];
    for_each_of<groups>([&](int group) {
        store(totals + group * lanes, fold_rows<lanes>(sums + group * lanes, [](vfloat a, vfloat b) { return a + b; }));
    });
    const float* const start = args.start;
    float* const c = args.c;
    // The unused lanes go through post-ops too, so they must be defined.
    for_each_of<Rows>(
        [&](int row) { store(c + row * lanes, start != nullptr ? load(start + row * lanes) : vfloat(0.0F)); });
    for_each_of<Rows * Columns>([&](int index) { c[index / Columns * lanes + index % Columns] += totals[index]; });
}

} // namespace primlet::cpu::gemm::PRIMLET_TIER
