// The contract between the driver of pooling and resampling and a tier's kernels. Each output combines a box of taps.
#pragma once

#include "cpu/runtime/tiers.hpp"

#include <primlet/primlet.h>

#include <cstddef>

namespace primlet::cpu::pooling {

enum class combination : std::uint8_t {
    copy, ///< There is one tap.
    max,
    long_max,
    sum,
    long_sum, ///< It adds in blocks, whose sums it keeps in f64.
    weighted, ///< There are one or two taps along each axis.
};

/// A window with more taps is long. Only so many terms are added one after another, which keeps an average within its
/// error bound.
constexpr std::int64_t longest_chain = 56;

/// The taps of one output along one axis that lie within the image.
struct taps {
    std::int64_t first = 0;
    std::int64_t count = 1;
    float divisor = 1; ///< What this axis contributes to an average's.
    float weights[2]{1, 0};
};

/// The taps along an outer axis, which all the pixels of a call share. The first is where `src` points.
struct outer_taps {
    taps own{};
    std::int64_t step = 0; ///< In bytes, from one tap to the next.
};

/// Where a kernel writes.
struct target {
    std::byte* data;
    std::int64_t stride; ///< In bytes, from one pixel or line to the next.
    primlet_type type;

    /// If this is set, each pixel or line is whole cache lines.
    bool non_temporal = false;
};

/// What the next call will read from memory, which this one prefetches at an even pace.
struct lookahead {
    std::uintptr_t first = 0;
    std::int64_t pace = 0; ///< In bytes for each pixel.
};

/// The lanes run along dense channels.
struct pixel_args {
    const std::byte* src;
    outer_taps outer[2];

    /// The taps of each pixel along the inner axis, whose inputs are `inner_stride` bytes apart.
    const taps* inner;
    std::int64_t inner_stride;
    std::int64_t inner_step;

    std::int64_t pixels; ///< There is at least one.
    std::int64_t channels;
    float divisor; ///< Sums are divided by this and by the inner taps' own. If it is 0, they are not divided at all.
    target dst;    ///< It has src's type. For sums and weighted sums, either of the two may be f32 instead.
    lookahead ahead{};
};

/// So many consecutive outputs of a line, at most a vector, have their first taps within reach of one lookup.
struct lookup {
    std::int32_t first_input;
    std::int32_t first_output;
    std::int32_t most_taps;
};

/// The taps of each output of a line. The arrays go on for a vector after the last.
struct line_taps {
    lookup* lookups;
    std::int64_t lookup_count;
    std::int32_t* places; ///< Of the first tap, from its lookup's first input.
    float* counts;
    float* weights[2]; ///< For sums, the first holds the divisors.
    std::int64_t outputs;
    std::int64_t step; ///< In floats, from one tap to the next.
};

constexpr int lines_at_once = 4;

/// The lanes run along lines of f32, each of which may be read for a lookup's reach beyond its end.
struct line_args {
    const float* src;
    std::int64_t src_stride; ///< In floats.
    std::int64_t lines;
    line_taps along;
    const taps* across; ///< A sum is also divided by the divisor that its line has here, and by the next.
    float divisor;
    target dst;
};

constexpr int combinations = static_cast<int>(combination::weighted) + 1;

struct kernel_table {
    std::int64_t lanes;
    std::int64_t lookup_reach;
    void (*combine_pixels[combinations][PRIMLET_U8 + 1])(const pixel_args&); ///< By src's type.
    void (*combine_lines[combinations])(const line_args&);
};

PRIMLET_DECLARE_PER_TIER(kernel_table, kernels)

} // namespace primlet::cpu::pooling
