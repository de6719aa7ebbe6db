// The micro-kernels: each keeps one tile of sums in registers while it runs along K.
#pragma once

#include "cpu/matmul/kernels.hpp"
#include "cpu/simd/vector.hpp"

namespace primlet::cpu::PRIMLET_TIER {

/// With 6 rows, a panel's sums take three quarters of the registers: 6x64 with AVX-512, and 6x16 with AVX2.
constexpr int panel_vectors = vector_registers / 8;
constexpr int sum_registers = vector_registers * 3 / 4;

template <int Rows, int Vectors>
struct register_tile {
    vfloat sums[Rows][Vectors];

    /// Calls visit(sum, row, vector), fully unrolled.
    template <class Visit>
    PRIMLET_INLINE void for_each(Visit visit) {
        PRIMLET_UNROLL
        for (int row = 0; row < Rows; ++row) {
            PRIMLET_UNROLL
            for (int vector = 0; vector < Vectors; ++vector)
                visit(sums[row][vector], row, vector);
        }
    }
};

template <int Rows, int Vectors>
[[gnu::flatten]] void multiply_tile(const tile_args& args) {
    register_tile<Rows, Vectors> tile;
    if (const float* start = args.start)
        tile.for_each([=](vfloat& sum, int row, int vector) { sum = load(start + (row * Vectors + vector) * lanes); });
    else
        tile.for_each([](vfloat& sum, int, int) { sum = vfloat(0.0F); });

    const float* a = args.a;
    const float* b = args.b;
    const std::int64_t a_stride = args.a_stride;
    const std::int64_t b_stride = args.b_stride;
    const std::int64_t panel_stride = args.panel_stride;
    const auto step_along_k = [&] {
        vfloat weights[Vectors];
        PRIMLET_UNROLL
        for (int vector = 0; vector < Vectors; ++vector) {
            const float* const from = b + vector / panel_vectors * panel_stride + vector % panel_vectors * lanes;
            weights[vector] = load(from);
            if constexpr (sizeof(vfloat) == cache_line) // With narrower vectors the hardware keeps up.
                prefetch_to_l1(address_of(from) + 3072);
        }
        tile.for_each(
            [&](vfloat& sum, int row, int vector) { accumulate(sum, vfloat(a[row * a_stride]), weights[vector]); });
        ++a;
        b += b_stride;
    };

    std::uintptr_t ahead = args.prefetch.first;
    const float* const end = a + args.depth / k_group * k_group;
    while (a != end) { // NOLINT(bugprone-infinite-loop): each step moves on
#pragma GCC unroll 1
        for (std::int64_t line = args.prefetch.count; line > 0; --line, ahead += args.prefetch.step)
            prefetch_to_l2(ahead);
        static_assert(k_group == 4);
        step_along_k(), step_along_k(), step_along_k(), step_along_k();
    }
#pragma GCC unroll 1
    for (std::int64_t rest = args.depth % k_group; rest > 0; --rest)
        step_along_k();

    if (const float* bias = args.bias)
        tile.for_each([=](vfloat& sum, int, int vector) { sum += load(bias + vector * lanes); });
    float* const c = args.c;
    const std::int64_t c_stride = args.c_stride;
    tile.for_each([=](vfloat& sum, int row, int vector) { store(c + row * c_stride + vector * lanes, sum); });
}

/// A tile for a very narrow N, whose lanes run along K.
template <int Rows, int Columns>
[[gnu::flatten]] void multiply_dot_tile(const tile_args& args) {
    register_tile<Rows, Columns> tile;
    tile.for_each([](vfloat& sum, int, int) { sum = vfloat(0.0F); });
    const auto add_products = [&](std::int64_t k, auto load_part) {
        tile.for_each([&](vfloat& sum, int row, int column) {
            sum = mul_add(load_part(args.a + row * args.a_stride + k), load_part(args.b + column * args.b_stride + k),
                          sum);
        });
    };
    std::int64_t k = 0;
    for (; k + lanes <= args.depth; k += lanes)
        add_products(k, [](const float* from) { return load(from); });
    if (const int rest = static_cast<int>(args.depth - k); rest > 0)
        add_products(k, [=](const float* from) { return load_first(from, rest); });

    for (int row = 0; row < Rows; ++row) // The unused lanes go through post-ops too, so they must be defined.
        store(args.c + row * args.c_stride, args.start != nullptr ? load(args.start + row * lanes) : vfloat(0.0F));
    tile.for_each([&](vfloat& sum, int row, int column) { args.c[row * args.c_stride + column] += sum_of_lanes(sum); });
}

} // namespace primlet::cpu::PRIMLET_TIER
