// Attention for a few rows of queries. It reads keys and values once, where they lie.
#pragma once

#include "cpu/attention/tier/key_products.hpp"
#include "cpu/attention/tier/scores.hpp"

namespace primlet::cpu::attention::PRIMLET_TIER {

/// One row, under the keys from this one on.
struct row_lanes {
    [[nodiscard]] PRIMLET_INLINE vfloat of_keys(const float* array) const { return load(array + key); }
    [[nodiscard]] PRIMLET_INLINE vfloat of_rows(const float* array) const { return static_cast<vfloat>(array[row]); }
    [[nodiscard]] PRIMLET_INLINE vfloat keys() const { return numbers; }
    [[nodiscard]] PRIMLET_INLINE vfloat mask(const mask_block& block) const {
        return of_keys(block.values + row * block.row_stride);
    }

    std::int64_t row;
    std::int64_t key;
    vfloat numbers;
};

/// Turns a row's products into scores, and returns their max. Lanes after the last key are hidden.
PRIMLET_INLINE float find_scores(const weigh_args& args, std::int64_t row) {
    float* const scores = args.scores + row * key_block;
    const std::int64_t keys = args.key.count;
    vfloat maxes(least_max);
    row_lanes own{row, 0, lane_numbers<float>()};
    if (!changes_all(args.terms) && args.terms.begins == nullptr) {
        for (; own.key + 2 * lanes <= keys; own.key += 2 * lanes) {
            const vfloat first = checked(load(scores + own.key));
            const vfloat second = checked(load(scores + own.key + lanes));
            store(scores + own.key, first);
            store(scores + own.key + lanes, second);
            maxes = max_or_second(max_or_second(first, second), maxes);
        }
        own.numbers += static_cast<float>(own.key);
    }
    for (; own.key < keys; own.key += lanes, own.numbers += float{lanes}) {
        const vfloat score = xsimd::select(own.numbers < vfloat(static_cast<float>(keys)),
                                           score_of(load(scores + own.key), args.terms, own), vfloat(minus_infinity));
        store(scores + own.key, score);
        maxes = max_or_second(score, maxes);
    }
    return bits_as<raw<float>>(in_each_lane(maxes, [](vfloat a, vfloat b) { return max_or_second(a, b); }))[0];
}

/// Turns a row's scores into weights, and returns their sum.
PRIMLET_INLINE float exponentiate_row(const weigh_args& args, std::int64_t row) {
    float* const scores = args.scores + row * key_block;
    const vfloat max(args.result.maxes[row]);
    raw<float, 4> sums{};
    const auto take = [&]<int Vectors>(std::int64_t key, std::integral_constant<int, Vectors> /*together*/) {
        vfloat weights[Vectors];
        for_each_of<Vectors>([&](int index) { weights[index] = quick_exp(load(scores + key + index * lanes) - max); });
        for_each_of<Vectors>([&](int index) { store(scores + key + index * lanes, weights[index]); });
        for_each_of<Vectors * lanes / 4>([&](int four) { sums += load_raw<raw<float, 4>>(scores + key + 4 * four); });
    };
    std::int64_t key = 0;
    for (; key + 4 * lanes <= args.key.count; key += 4 * lanes)
        take(key, std::integral_constant<int, 4>{});
    for (; key < args.key.count; key += lanes)
        take(key, std::integral_constant<int, 1>{});
    for (key = 0; args.terms.value_scales != nullptr && key < args.key.count; key += lanes)
        store(scores + key, load(scores + key) * load(args.terms.value_scales + key));
    return sum_of_classes(sums);
}

[[gnu::flatten]] inline void weigh_keys(const weigh_args& given) {
    if (given.splits_sums && given.key.size > 0 && given.key.size % (2 * lanes) == 0)
        multiply_along_keys(given);
    else
        multiply_across_keys(given);
    const weigh_args args = given;
    for (std::int64_t row = 0; row < args.rows; ++row)
        args.result.maxes[row] = find_scores(args, row);
    for (std::int64_t row = 0; row < args.rows; ++row)
        args.result.sums[row] = exponentiate_row(args, row);
}

[[gnu::flatten]] inline void sum_values(const float* weights, std::int64_t rows, const row_list& values,
                                        const prefetch_list& prefetched, const partial_result& result) {
    for (std::int64_t row = 1; row <= rows; ++row) // The product does not reach all of the padding.
        for_each_of<16 / lanes>(
            [&](int vector) { store(result.values + row * result.pitch - 16 + vector * lanes, vfloat(0.0F)); });
    const std::int64_t columns = values.size > least_row_size ? values.size : least_row_size;
    row_prefetcher ahead{prefetched, steps_of_product(rows, values.count, columns)};
    multiply({weights, key_block, rows, values.rows, values.offset, values.type, values.count, columns, result.values,
              result.pitch},
             ahead);
}

[[gnu::flatten]] inline void merge_rows(const partial_result& given_total, const partial_result& given_part,
                                        std::int64_t rows) {
    const partial_result total = given_total;
    const partial_result part = given_part;
    for (std::int64_t row = 0; row < rows; ++row) {
        vfloat max(total.maxes[row]);
        const merge_factors own = merge_factors::of(max, vfloat(part.maxes[row]));
        total.maxes[row] = bits_as<raw<float>>(max)[0];
        total.sums[row] = bits_as<raw<float>>(own.merged(vfloat(total.sums[row]), vfloat(part.sums[row])))[0];
        for (std::int64_t at = row * total.pitch; at < (row + 1) * total.pitch; at += lanes)
            store(total.values + at, own.merged(load(total.values + at), load(part.values + at)));
    }
}

[[gnu::flatten]] inline void divide_rows(const partial_result& given, std::int64_t rows) {
    const partial_result total = given;
    for (std::int64_t row = 0; row < rows; ++row) {
        divider own{vfloat(total.sums[row])};
        for (std::int64_t at = row * total.pitch; at < (row + 1) * total.pitch; at += lanes)
            store(total.values + at, own.divided(load(total.values + at)));
        if (!xsimd::all(own.is_within(__FLT_MAX__)))
            total.sums[row] = __builtin_nanf("");
    }
}

} // namespace primlet::cpu::attention::PRIMLET_TIER
