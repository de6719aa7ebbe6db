// The depthwise kernels for the usual taps and strides. One vector of channels slides along the lines, so each input is
// loaded once and added to every sum that it belongs to. That is twice as fast as loading it for each tap, above all
// where pixels lie a power of two apart and alias in L1.
#pragma once

#include "cpu/convolution/tier/terms.hpp"

namespace primlet::cpu::convolution::PRIMLET_TIER {

template <int Taps, int Stride, int Lines>
class sliding_window {
public:
    PRIMLET_INLINE sliding_window(const sliding_args& args, std::int64_t channel)
        : args_(args), next_(-args.padding), inputs_(args.inputs) {
        for_each_of<Taps * Taps>(
            [&](int tap) { weights_[tap] = load(args.weights.data + tap * args.weights.stride + channel); });
        for_each_of<src_lines>([&](int line) { src_[line] = address_of(args.src[line].data + channel); });
        for_each_of<Lines * open>([&](int index) { sums_[index / open][index % open] = vfloat(0.0F); });
    }

    /// So many sums of each line are under way. From that many steps on, each completes one.
    static constexpr int open = (Taps + Stride - 1) / Stride;

    PRIMLET_INLINE void step() {
        PRIMLET_UNROLL
        for (int line = 0; line < Lines; ++line) {
            PRIMLET_UNROLL
            for (int age = open - 1; age > 0; --age)
                sums_[line][age] = sums_[line][age - 1];
            sums_[line][0] = vfloat(0.0F);
        }
        PRIMLET_UNROLL
        for (int column = 0; column < Stride; ++column, ++next_)
            if (static_cast<std::uint64_t>(next_) < inputs_) [[likely]]
                add_column(column);
    }

    [[nodiscard]] PRIMLET_INLINE vfloat complete(int line) const { return sums_[line][open - 1]; }

private:
    static constexpr int src_lines = (Lines - 1) * Stride + Taps;

    PRIMLET_INLINE void add_column(int column) {
        PRIMLET_UNROLL
        for (int from = 0; from < src_lines; ++from) {
            const vfloat input = load(reinterpret_cast<const float*>(src_[from]));
            src_[from] += args_.src[from].stride * sizeof(float);
            PRIMLET_UNROLL
            for (int index = 0; index < Lines * open; ++index) {
                const int down = from - index / open * Stride;
                const int across = index % open * Stride + column;
                vfloat& sum = sums_[index / open][index % open];
                if (down >= 0 && down < Taps && across < Taps)
                    sum = mul_add(input, weights_[down * Taps + across], sum);
            }
        }
    }

    vfloat weights_[Taps * Taps];
    vfloat sums_[Lines][open];
    std::uintptr_t src_[src_lines];
    const sliding_args& args_;
    std::int64_t next_;
    std::uint64_t inputs_;
};

template <int Taps, int Stride, int Lines>
[[gnu::flatten]] void slide(const sliding_args& given) {
    const sliding_args args = given; // No store can change a copy.
    using window = sliding_window<Taps, Stride, Lines>;
    for (std::int64_t channel = 0; channel < args.channels; channel += lanes) {
        window own{args, channel};
        const vector_terms terms{args.terms, channel};
        for (std::int64_t pixel = 1 - window::open; pixel < args.pixels; ++pixel) {
            own.step();
            PRIMLET_UNROLL
            for (int line = 0; line < Lines; ++line)
                if (pixel >= 0) [[likely]]
                    store(args.out.data + line * args.out_line_stride + pixel * args.out.stride + channel,
                          terms(own.complete(line)));
        }
    }
}

} // namespace primlet::cpu::convolution::PRIMLET_TIER
