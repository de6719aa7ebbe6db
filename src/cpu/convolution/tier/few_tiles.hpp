// Winograd's products for a few tiles, which would not repay writing the transformed weights to L2. Here the weights
// are transformed in registers, for one row of points at a time. The steps are those of transform_filter, and so are
// the bits.
#pragma once

#include "cpu/convolution/tier/winograd.hpp"

namespace primlet::cpu::convolution::PRIMLET_TIER {

/// The first and the last row of points are rows of the taps themselves. The others are `Between`.
template <int Tiles, bool Between>
[[gnu::flatten, gnu::noinline]] void multiply_row(const few_tiles_args& args, int row, std::int64_t tile,
                                                  std::int64_t column) {
    constexpr float places[]{0, near, -near, far, -far, 0};
    const float place = places[row];
    const std::int64_t first = row * patch_side;
    float* const products = args.products.data + first * args.products.stride + tile * args.width + column;
    const auto product_of = [&](int index) {
        return products + index / Tiles * args.products.stride + index % Tiles * args.width;
    };
    vfloat sums[patch_side * Tiles];
    for_each_of<patch_side * Tiles>(
        [&](int index) { sums[index] = args.adds ? load(product_of(index)) : vfloat(0.0F); });

    const std::int64_t tap_stride = args.taps.stride;
    const std::int64_t point_stride = args.patches.stride;
    const std::int64_t width = args.width;
    const float* taps = args.taps.data + column + (row == patch_side - 1 ? 6 * tap_stride : 0);
    const float* patches = args.patches.data + first * point_stride + tile * piece_inputs;
    // The four rows between prefetch two taps each of the next piece, and the others its last.
    std::uintptr_t ahead = args.next_taps + ((Between ? 2 * row - 2 : 8) * tap_stride + column) * sizeof(float);
    for (std::int64_t left = args.depth; left > 0; --left, taps += width, ++patches, ahead += width * sizeof(float)) {
        vectors<3> line;
        PRIMLET_UNROLL
        for (int across = 0; across < 3; ++across) {
            line.at[across] = load(taps + across * tap_stride);
            if constexpr (Between)
                line.at[across] = plus(plus(line.at[across], place * place, load(taps + (6 + across) * tap_stride)),
                                       place, load(taps + (3 + across) * tap_stride));
        }
        prefetch_to_l2(ahead);
        if constexpr (Between)
            prefetch_to_l2(ahead + tap_stride * sizeof(float));
        const vectors<patch_side> weights = of_taps(line);
        const float* inputs = patches;
        PRIMLET_UNROLL
        for (int point = 0; point < patch_side; ++point, inputs += point_stride) {
            asm("" : "+r"(inputs)); // Intel fuses a load with its multiply-add only if the address has no index.
            PRIMLET_UNROLL
            for (int own = 0; own < Tiles; ++own)
                sums[point * Tiles + own] =
                    mul_add(vfloat(inputs[own * piece_inputs]), weights.at[point], sums[point * Tiles + own]);
        }
    }
    for_each_of<patch_side * Tiles>([&](int index) { store(product_of(index), sums[index]); });
}

template <int Tiles>
void multiply_tiles(const few_tiles_args& args, std::int64_t first) {
    if constexpr (Tiles > 1)
        if (args.tiles - first < Tiles)
            return multiply_tiles<Tiles - 1>(args, first);
    for (std::int64_t column = 0; column < args.width; column += lanes)
        for (int row = 0; row < patch_side; ++row)
            (row % (patch_side - 1) == 0 ? multiply_row<Tiles, false> : multiply_row<Tiles, true>)(args, row, first,
                                                                                                   column);
}

template <int Tiles>
void multiply_few_tiles(const few_tiles_args& args) {
    for (std::int64_t first = 0; first < args.tiles; first += Tiles)
        multiply_tiles<Tiles>(args, first);
}

/// Fewer registers would spend more on the transform than they save.
template <int Registers = vector_registers>
constexpr few_tiles_kernel few_tiles() {
    if constexpr (Registers >= 32)
        return multiply_few_tiles<4>;
    else
        return nullptr;
}

} // namespace primlet::cpu::convolution::PRIMLET_TIER
