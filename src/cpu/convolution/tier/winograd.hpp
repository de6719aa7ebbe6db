// The transforms of F(4x4, 3x3), whose lanes are channels. Each is one transform along the columns and the same along
// the rows.
//
// The points are 0, ±5/8, ±3/2 and infinity. They give under half the error of the usual 0, ±1 and ±2, and floats hold
// their products exactly. The output's transform divides by the norms of Lagrange's polynomials, since it runs least.
#pragma once

#include "cpu/convolution/tier/terms.hpp"

namespace primlet::cpu::convolution::PRIMLET_TIER {

constexpr float near = 0.625F;
constexpr float far = 1.5F;

template <int Count>
struct vectors {
    vfloat at[Count];
};

PRIMLET_INLINE vfloat plus(vfloat sum, float factor, vfloat x) { return mul_add(x, vfloat(factor), sum); }

PRIMLET_INLINE vectors<patch_side> of_inputs(const vectors<patch_side>& line) {
    const vfloat* const x = line.at;
    constexpr float sum = near * near + far * far;
    constexpr float product = near * near * far * far;
    const vfloat near_even = plus(x[4], -far * far, x[2]);
    const vfloat near_odd = plus(x[3], -far * far, x[1]);
    const vfloat far_even = plus(x[4], -near * near, x[2]);
    const vfloat far_odd = plus(x[3], -near * near, x[1]);
    return {{plus(plus(x[4], -sum, x[2]), product, x[0]), plus(near_even, near, near_odd),
             plus(near_even, -near, near_odd), plus(far_even, far, far_odd), plus(far_even, -far, far_odd),
             plus(plus(x[5], -sum, x[3]), product, x[1])}};
}

PRIMLET_INLINE vectors<patch_side> of_taps(const vectors<3>& line) {
    const vfloat* const w = line.at;
    const vfloat near_even = plus(w[0], near * near, w[2]);
    const vfloat far_even = plus(w[0], far * far, w[2]);
    return {{w[0], plus(near_even, near, w[1]), plus(near_even, -near, w[1]), plus(far_even, far, w[1]),
             plus(far_even, -far, w[1]), w[2]}};
}

PRIMLET_INLINE vectors<tile_side> of_products(const vectors<patch_side>& line) {
    const vfloat* const m = line.at;
    constexpr float at_zero = 1 / (near * near * far * far);
    constexpr float at_near = 1 / (2 * near * near * (near * near - far * far));
    constexpr float at_far = 1 / (2 * far * far * (far * far - near * near));
    const vfloat near_even = (m[1] + m[2]) * at_near;
    const vfloat near_odd = (m[1] - m[2]) * (at_near * near);
    const vfloat far_even = m[3] + m[4];
    const vfloat far_odd = m[3] - m[4];
    return {{plus(plus(near_even, at_far, far_even), at_zero, m[0]), plus(near_odd, at_far * far, far_odd),
             plus(near_even * (near * near), at_far * far * far, far_even),
             plus(plus(m[5], near * near, near_odd), at_far * far * far * far, far_odd)}};
}

/// Reads a square through read(row, column), and gives each row of the transformed one to write(row, vectors).
template <int From, int To, auto Transform, class Read, class Write>
PRIMLET_INLINE void transform_square(Read read, Write write) {
    vectors<To> columns[From];
    PRIMLET_UNROLL
    for (int column = 0; column < From; ++column) {
        vectors<From> given;
        PRIMLET_UNROLL
        for (int row = 0; row < From; ++row)
            given.at[row] = read(row, column);
        columns[column] = Transform(given);
    }
    PRIMLET_UNROLL
    for (int row = 0; row < To; ++row) {
        vectors<From> given;
        PRIMLET_UNROLL
        for (int column = 0; column < From; ++column)
            given.at[column] = columns[column].at[row];
        write(row, Transform(given));
    }
}

/// Stores rows of points one after another, which takes a single pointer. No prefetcher follows 36 streams, and on a
/// Xeon stores wait for their misses one at a time, so it prefetches them.
struct point_writer {
    PRIMLET_INLINE void operator()(int /*row*/, const vectors<patch_side>& row) {
        PRIMLET_UNROLL
        for (int column = 0; column < patch_side; ++column) {
            store(reinterpret_cast<float*>(next), row.at[column]);
            prefetch_to_l1(next + 2 * cache_line);
            next += stride * sizeof(float);
            asm("" : "+r"(next)); // Or GCC keeps 36 addresses on the stack.
        }
    }

    std::uintptr_t next;
    std::int64_t stride;
};

[[gnu::flatten]] inline void transform_patch(const float* const* pixels, std::int64_t count, dense_rows<float> to) {
    const auto transform = [&](std::int64_t at, std::int64_t left) {
        transform_square<patch_side, patch_side, of_inputs>(
            [&](int row, int column) { return load_up_to(pixels[row * patch_side + column] + at, left); },
            point_writer{address_of(to.data + at), to.stride});
    };
    std::int64_t at = 0;
    for (; at + lanes <= count; at += lanes)
        transform(at, lanes);
    if (at < count)
        transform(at, count - at);
}

[[gnu::flatten]] inline void transform_filter(dense_rows<const float> taps, std::int64_t count, dense_rows<float> to) {
    for (std::int64_t at = 0; at < count; at += lanes)
        transform_square<3, patch_side, of_taps>(
            [&](int row, int column) { return load(taps.data + (row * 3 + column) * taps.stride + at); },
            point_writer{address_of(to.data + at), to.stride});
}

PRIMLET_INLINE void write_line(const tile_output& out, std::int64_t channel, int line, const vectors<tile_side>& sums) {
    const vector_terms terms{out.terms, channel};
    PRIMLET_UNROLL
    for (int pixel = 0; pixel < tile_side; ++pixel)
        if (line < out.lines && pixel < out.pixels)
            store_up_to(out.first + line * out.line_stride + pixel * out.pixel_stride + channel, terms(sums.at[pixel]),
                        out.channels - channel);
}

[[gnu::flatten]] inline bool transform_tile(dense_rows<const float> products, const tile_output& given) {
    const tile_output out = given; // No store can change a copy.
    vfloat zeros(0.0F);            // A sum times 0 is NaN unless it is finite.
    for (std::int64_t channel = 0; channel < out.channels; channel += lanes)
        transform_square<patch_side, tile_side, of_products>(
            [&](int row, int column) {
                return load(products.data + (row * patch_side + column) * products.stride + channel);
            },
            [&](int line, const vectors<tile_side>& sums) {
                zeros = plus(zeros, 0, (sums.at[0] + sums.at[1]) + (sums.at[2] + sums.at[3]));
                write_line(out, channel, line, sums);
            });
    return !has_nan(zeros, zeros);
}

[[gnu::flatten]] inline void write_tile(dense_rows<const float> sums, const tile_output& out) {
    for (std::int64_t channel = 0; channel < out.channels; channel += lanes)
        for (int line = 0; line < tile_side; ++line) {
            vectors<tile_side> own;
            for_each_of<tile_side>([&](int pixel) {
                own.at[pixel] = load(sums.data + (line * tile_side + pixel) * sums.stride + channel);
            });
            write_line(out, channel, line, own);
        }
}

} // namespace primlet::cpu::convolution::PRIMLET_TIER
