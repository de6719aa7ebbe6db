// The steps between the two products for a strip of rows with a lane each, and the table of all vector kernels.
#include "cpu/attention/tier/few_rows.hpp"
#include "cpu/attention/tier/strips.hpp"

namespace primlet::cpu::attention::PRIMLET_TIER {
namespace {

/// Returns the sum.
PRIMLET_INLINE vfloat exponentiate_column(float* scores, std::int64_t keys, std::int64_t width, vfloat max) {
    const vfloat zero(0.0F);
    vfloat sums[4]{zero, zero, zero, zero};
    const auto take = [&](std::int64_t key, int index) {
        const vfloat weight = quick_exp(load(scores + key * width) - max);
        sums[index] += weight;
        return weight;
    };
    std::int64_t key = 0;
    for (; key + 4 <= keys; key += 4) {
        vfloat weights[4];
        for_each_of<4>([&](int index) { weights[index] = take(key + index, index); });
        for_each_of<4>([&](int index) { store(scores + (key + index) * width, weights[index]); });
    }
    for_each_of<3>([&](int index) {
        if (key + index < keys)
            store(scores + (key + index) * width, take(key + index, index));
    });
    return sum_of_classes(sums);
}

[[gnu::flatten]] void weigh_strip(const strip_args& given, float* factors) {
    const strip_args strip = given;
    for (std::int64_t column = 0; column < strip.width; column += lanes) {
        float* const scores = strip.scores + column;
        const vfloat block_max = find_scores(strip, column, 1, vfloat(least_max));
        const vfloat block_sum = exponentiate_column(scores, strip.keys, strip.width, block_max);
        for (std::int64_t key = 0; strip.terms.value_scales != nullptr && key < strip.keys; ++key)
            store(scores + key * strip.width, load(scores + key * strip.width) * strip.terms.value_scales[key]);

        vfloat max = load(strip.maxes + column);
        const merge_factors own = merge_factors::of(max, block_max);
        store(strip.maxes + column, max);
        store(strip.sums + column, own.merged(load(strip.sums + column), block_sum));
        store(factors + column, own.of_total);
        store(factors + strip.width + column, own.of_part);
    }
}

[[gnu::flatten]] void merge_strip(float* totals, const float* part, std::int64_t columns, std::int64_t width,
                                  const float* factors) {
    for (std::int64_t column = 0; column < width; column += lanes) {
        const merge_factors own{load(factors + column), load(factors + width + column)};
        for (std::int64_t at = column; at < columns * width; at += width)
            store(totals + at, own.merged(load(totals + at), load(part + at)));
    }
}

[[gnu::flatten]] void divide_strip(float* totals, std::int64_t columns, std::int64_t width, float* sums, float gain,
                                   float largest) {
    for (std::int64_t column = 0; column < width; column += lanes) {
        const vfloat sum = load(sums + column);
        divider own{sum};
        for (std::int64_t at = column; at < columns * width; at += width)
            store(totals + at, own.divided(load(totals + at) * gain));
        store(sums + column, xsimd::select(own.is_within(largest), sum, vfloat(__builtin_nanf(""))));
    }
}

[[gnu::flatten]] bool is_finite(const float* values, std::int64_t pitch, std::int64_t rows, std::int64_t columns) {
    finite_check check;
    for (; rows > 0; --rows, values += pitch) {
        std::int64_t at = 0;
        for (; at + lanes <= columns; at += lanes)
            check.take(load(values + at));
        if (at < columns)
            check.take(load_up_to(values + at, columns - at));
    }
    return xsimd::all(check.passed());
}

} // namespace

constinit const vector_kernels kernels{weigh_strip, merge_strip, divide_strip, weigh_keys,
                                       sum_values,  merge_rows,  divide_rows,  is_finite};

} // namespace primlet::cpu::attention::PRIMLET_TIER
