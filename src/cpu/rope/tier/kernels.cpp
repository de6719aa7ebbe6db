#include "cpu/rope/kernels.hpp"

#include "cpu/simd/math.hpp"

namespace primlet::cpu::rope::PRIMLET_TIER {
namespace {

/// Whole turns are dropped in f64, so that a late position is as exact as an early one.
PRIMLET_INLINE raw<float, lanes / 2> part_of_a_turn(raw<double> turns) {
    constexpr double shift = 0x1.8p52; // Adding this rounds to a whole number.
    return __builtin_convertvector(turns - ((turns + shift) - shift), raw<float, lanes / 2>);
}

[[gnu::flatten]] void compute_cos_sin(double position, const double* frequencies, std::int64_t pairs, float* cos,
                                      float* sin) {
    const vfloat sign_bit(-0.0F);
    for (std::int64_t at = 0; at < pairs; at += lanes) {
        const auto turn =
            bits_as<vfloat>(join(part_of_a_turn(load_raw<raw<double>>(frequencies + at) * position),
                                 part_of_a_turn(load_raw<raw<double>>(frequencies + at + lanes / 2) * position)));
        // The angle is mirrored into the first quadrant, which keeps the sine and may negate the cosine.
        const vfloat size = xsimd::abs(turn);
        const vfloat mirrored = min_or_second(size, vfloat(0.5F) - size);
        const vfloat square = mirrored * mirrored;
        const vfloat sine =
            mirrored * polynomial(square, 39.7108498F, -76.5749817F, 81.6022339F, -41.3416786F, 6.28318548F);
        const vfloat cosine =
            polynomial(square, -25.0067654F, 60.148201F, -85.4538269F, 64.9393539F, -19.7392082F, 1.0F);
        store(sin + at, sine ^ (turn & sign_bit));
        store(cos + at, cosine ^ ((vfloat(0.25F) - size) & sign_bit));
    }
}

/// Calls rotate(src, dst, cos, sin, at, left) for each vector of the first `count` elements of each row.
template <class Rotate>
PRIMLET_INLINE void for_each_vector(const rotate_args args, std::int64_t count, Rotate rotate) {
    for (std::int64_t row = 0; row < args.rows; ++row) {
        const auto visit = [&](std::int64_t at, std::int64_t left) {
            rotate(args.src + row * args.src_stride, args.dst + row * args.dst_stride,
                   args.cos + row * args.angles_stride, args.sin + row * args.angles_stride, at, left);
        };
        std::int64_t at = 0;
        for (; at + lanes <= count; at += lanes)
            visit(at, lanes);
        if (at < count)
            visit(at, count - at);
    }
}

[[gnu::flatten]] void rotate_halves(const rotate_args& args) {
    for_each_vector(args, args.pairs,
                    [half = args.pairs](const float* src, float* dst, const float* cos, const float* sin,
                                        std::int64_t at, std::int64_t left) {
                        const vfloat first = load_up_to(src + at, left);
                        const vfloat second = load_up_to(src + half + at, left);
                        const vfloat cosine = load(cos + at);
                        const vfloat sine = load(sin + at);
                        store_up_to(dst + at, mul_add(first, cosine, -second * sine), left);
                        store_up_to(dst + half + at, mul_add(second, cosine, first * sine), left);
                    });
}

[[gnu::flatten]] void rotate_interleaved(const rotate_args& args) {
    for_each_vector(
        args, 2 * args.pairs,
        [](const float* src, float* dst, const float* cos, const float* sin, std::int64_t at, std::int64_t left) {
            const auto x = bits_as<raw<float>>(load_up_to(src + at, left));
            const auto cosines = load_raw<raw<float>>(cos + at / 2);
            const auto sines = load_raw<raw<float>>(sin + at / 2);
            const auto partner = shuffle<lanes, [](int lane) { return lane ^ 1; }>(x, x);
            const auto cosine = shuffle<lanes, [](int lane) { return lane / 2; }>(cosines, cosines);
            const auto sine = shuffle<lanes, [](int lane) { return lane / 2 + lane % 2 * lanes; }>(-sines, sines);
            store_up_to(dst + at, mul_add(bits_as<vfloat>(x), bits_as<vfloat>(cosine), bits_as<vfloat>(partner * sine)),
                        left);
        });
}

} // namespace

constinit const kernel_table kernels{compute_cos_sin, rotate_halves, rotate_interleaved};

} // namespace primlet::cpu::rope::PRIMLET_TIER
