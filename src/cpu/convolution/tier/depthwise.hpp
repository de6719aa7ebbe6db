// The depthwise kernel, whose lanes are channels. Every tile adds its taps in order, so its size changes no bit.
#pragma once

#include "cpu/convolution/tier/terms.hpp"

namespace primlet::cpu::convolution::PRIMLET_TIER {

/// Only the last tile of a pixel's channels is not `Whole`, and it has one vector.
template <int Pixels, int Vectors, bool Whole>
PRIMLET_INLINE void depthwise_tile(const depthwise_args& args, std::int64_t pixel, std::int64_t channel) {
    const int count = Whole ? lanes : static_cast<int>(args.channels - channel);
    const std::int64_t step = args.src.stride;
    const tap_walk across = args.taps[2];
    vfloat sums[Pixels * Vectors];
    for_each_of<Pixels * Vectors>([&](int index) { sums[index] = vfloat(0.0F); });
    for (std::int64_t plane = 0; plane < args.taps[0].count; ++plane)
        for (std::int64_t line = 0; line < args.taps[1].count; ++line) {
            std::int64_t from =
                pixel * step + channel + plane * args.taps[0].src_stride + line * args.taps[1].src_stride;
            const float* weights =
                args.weights + channel + plane * args.taps[0].weights_stride + line * args.taps[1].weights_stride;
            for (std::int64_t left = across.count; left > 0;
                 --left, from += across.src_stride, weights += across.weights_stride) {
                PRIMLET_UNROLL
                for (int vector = 0; vector < Vectors; ++vector) {
                    const vfloat weight = load(weights + vector * lanes);
                    PRIMLET_UNROLL
                    for (int own = 0; own < Pixels; ++own) {
                        const float* const src = args.src.data + from + own * step + vector * lanes;
                        vfloat& sum = sums[own * Vectors + vector];
                        sum = mul_add(Whole ? load(src) : load_first(src, count), weight, sum);
                    }
                }
            }
        }
    PRIMLET_UNROLL
    for (int vector = 0; vector < Vectors; ++vector) {
        const vector_terms terms{args.terms, channel + vector * lanes};
        PRIMLET_UNROLL
        for (int own = 0; own < Pixels; ++own)
            store_up_to(args.out.data + (pixel + own) * args.out.stride + channel + vector * lanes,
                        terms(sums[own * Vectors + vector]), count);
    }
}

/// Takes as many tiles of this many pixels as there are, and returns the next pixel.
template <int Pixels>
[[gnu::flatten, gnu::noinline]] std::int64_t depthwise_tiles(const depthwise_args& given, std::int64_t pixel) {
    const depthwise_args args = given; // No store can change a copy.
    constexpr int widest = vector_registers / 2 / Pixels < 4 ? 2 : 4;
    for (; pixel + Pixels <= args.pixels; pixel += Pixels) {
        std::int64_t channel = 0;
        if constexpr (widest > 2)
            for (; channel + widest * lanes <= args.channels; channel += widest * lanes)
                depthwise_tile<Pixels, widest, true>(args, pixel, channel);
        for (; channel + 2 * lanes <= args.channels; channel += 2 * lanes)
            depthwise_tile<Pixels, 2, true>(args, pixel, channel);
        if (channel + lanes <= args.channels) {
            depthwise_tile<Pixels, 1, true>(args, pixel, channel);
            channel += lanes;
        }
        if (channel < args.channels)
            depthwise_tile<Pixels, 1, false>(args, pixel, channel);
    }
    return pixel;
}

inline void depthwise(const depthwise_args& args) {
    const std::int64_t done = args.pixels >= 4 ? depthwise_tiles<4>(args, 0) : 0;
    if (done < args.pixels)
        depthwise_tiles<1>(args, done);
}

} // namespace primlet::cpu::convolution::PRIMLET_TIER
