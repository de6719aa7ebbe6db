// The depthwise kernel for any taps, whose lanes are channels. Every tile adds its taps in order, so its size changes
// no bit.
//
// In groups of several channels, the lanes are the inputs, and each of a group's outputs has sums of its own. Their
// lanes are added up only at the end, so the loop has no shuffle.
#pragma once

#include "cpu/convolution/tier/terms.hpp"

namespace primlet::cpu::convolution::PRIMLET_TIER {

/// A tile that is not `Whole` has one vector, which the channels may end within.
template <int Width, int Pixels, int Vectors, bool Whole>
PRIMLET_INLINE void depthwise_tile(const depthwise_args& args, std::int64_t pixel, std::int64_t channel) {
    const std::int64_t count = Whole ? lanes : args.channels - channel;
    const tap_walk across = args.taps[2];
    vfloat sums[Vectors * Pixels][Width];
    for_each_of<Vectors * Pixels * Width>([&](int index) { sums[index / Width][index % Width] = vfloat(0.0F); });
    for (std::int64_t plane = 0; plane < args.taps[0].count; ++plane)
        for (std::int64_t line = 0; line < args.taps[1].count; ++line) {
            std::int64_t from =
                pixel * args.src.stride + channel + plane * args.taps[0].src_stride + line * args.taps[1].src_stride;
            std::int64_t tap = channel + plane * args.taps[0].weights_stride + line * args.taps[1].weights_stride;
            for (std::int64_t left = across.count; left > 0;
                 --left, from += across.src_stride, tap += across.weights_stride) {
                PRIMLET_UNROLL
                for (int vector = 0; vector < Vectors; ++vector) {
                    vfloat inputs[Pixels];
                    PRIMLET_UNROLL
                    for (int own = 0; own < Pixels; ++own)
                        inputs[own] = load_up_to(args.src.data + from + own * args.src.stride + vector * lanes, count);
                    PRIMLET_UNROLL
                    for (int output = 0; output < Width; ++output) {
                        const vfloat weight =
                            load(args.weights.data + tap + output * args.weights.stride + vector * lanes);
                        PRIMLET_UNROLL
                        for (int own = 0; own < Pixels; ++own)
                            accumulate(sums[vector * Pixels + own][output], inputs[own], weight);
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
                        terms(fold_rows<Width>(sums[vector * Pixels + own], [](vfloat a, vfloat b) { return a + b; })),
                        count);
    }
}

/// Takes as many tiles of this many pixels as there are, and returns the next pixel.
template <int Width, int Pixels>
[[gnu::flatten, gnu::noinline]] std::int64_t depthwise_tiles(const depthwise_args& given, std::int64_t pixel) {
    const depthwise_args args = given; // No store can change a copy.
    constexpr int widest = Width == 1 ? 2 : 1;
    for (; pixel + Pixels <= args.pixels; pixel += Pixels) {
        std::int64_t channel = 0;
        for (; channel + widest * lanes <= args.channels; channel += widest * lanes)
            depthwise_tile<Width, Pixels, widest, true>(args, pixel, channel);
        for (; channel < args.channels; channel += lanes)
            depthwise_tile<Width, Pixels, 1, false>(args, pixel, channel);
    }
    return pixel;
}

template <int Width>
void depthwise(const depthwise_args& args) {
    constexpr int most_sums = vector_registers * 3 / 4;
    constexpr int pixels = most_sums / Width < 4 ? most_sums / Width : 4;
    const std::int64_t done = args.pixels >= pixels ? depthwise_tiles<Width, pixels>(args, 0) : 0;
    if (done < args.pixels)
        depthwise_tiles<Width, 1>(args, done);
}

} // namespace primlet::cpu::convolution::PRIMLET_TIER
