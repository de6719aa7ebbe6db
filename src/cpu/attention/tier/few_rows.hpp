// Attention for a few rows of queries. It reads keys and values once, where they lie. The keys are transposed on the
// way, so that each has a lane, and no sum is split over lanes.
#pragma once

#include "cpu/attention/tier/row_products.hpp"
#include "cpu/attention/tier/scores.hpp"
#include "cpu/simd/rows.hpp"

namespace primlet::cpu::attention::PRIMLET_TIER {

/// Stores each 16 bytes of a vector so many elements after the last.
template <class Element, class Raw>
PRIMLET_INLINE void store_squares(Element* to, std::int64_t stride, Raw line) {
    if constexpr (sizeof line == 16) {
        store_raw(to, line);
    } else {
        store_squares(to, stride, half_of<0>(line));
        store_squares(to + sizeof line / 32 * stride, stride, half_of<1>(line));
    }
}

/// Writes these keys as the columns of rows of transposed_keys elements. Whole vectors are loaded, since the rows of a
/// cache often alias in L1, and a line might not stay for a second load.
template <class Element>
[[gnu::flatten, gnu::noinline]] void transpose_keys(const attend_args& args, std::int64_t first, std::int64_t count,
                                                    row_prefetcher& given_ahead) {
    constexpr int side = 16 / sizeof(Element);
    constexpr int squares = vector_bytes / 16;
    const std::int64_t size = args.key.size > lanes_of<Element> ? args.key.size : lanes_of<Element>;
    const std::byte* const* const keys = args.key.rows + first;
    auto* const transposed = reinterpret_cast<Element*>(args.transposed);
    row_prefetcher ahead = given_ahead;
    for (std::int64_t key = 0; key < count; key += side) {
        for (std::int64_t next = 0; next < size; next += lanes_of<Element>) {
            ahead.tick();
            const std::int64_t at = smaller(next, size - lanes_of<Element>);
            raw<Element> lines[side];
            for_each_of<side>(
                [&](int line) { lines[line] = load_raw<raw<Element>>(keys[key + line] + at * sizeof(Element)); });
            transpose_lines<Element, squares>(lines);
            for_each_of<side>([&](int line) {
                store_squares(transposed + (at + line) * transposed_keys + key, side * transposed_keys, lines[line]);
            });
        }
    }
    given_ahead = ahead;
    const std::byte** const rows = args.transposed_rows;
    for (std::int64_t row = 0; first == 0 && row < args.key.size; ++row)
        rows[row] = reinterpret_cast<const std::byte*>(transposed + row * transposed_keys);
}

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

/// Turns a row's products into weights, and notes their max and their sum.
PRIMLET_INLINE void weigh_row(const attend_args& args, std::int64_t row) {
    float* const scores = args.scores + row * key_block;
    const std::int64_t keys = args.key.count;
    vfloat maxes(least_max);
    for (row_lanes own{row, 0, lane_numbers<float>()}; own.key < keys; own.key += lanes, own.numbers += float{lanes}) {
        const vfloat score = xsimd::select(own.numbers < vfloat(static_cast<float>(keys)),
                                           score_of(load(scores + own.key), args.terms, own), vfloat(minus_infinity));
        store(scores + own.key, score);
        maxes = max_or_second(score, maxes);
    }
    const vfloat max = in_each_lane(maxes, [](vfloat a, vfloat b) { return max_or_second(a, b); });
    for (std::int64_t key = 0; key < keys; key += lanes)
        store(scores + key, quick_exp(load(scores + key) - max));
    raw<float, 4> sums{};
    for (std::int64_t key = 0; key < keys; key += 4)
        sums += load_raw<raw<float, 4>>(scores + key);
    for (std::int64_t key = 0; args.terms.value_scales != nullptr && key < keys; key += lanes)
        store(scores + key, load(scores + key) * load(args.terms.value_scales + key));
    args.result.maxes[row] = bits_as<raw<float>>(max)[0];
    args.result.sums[row] = sum_of_classes(sums);
}

/// The values are prefetched while the keys are multiplied, and the next keys while the values are.
[[gnu::flatten]] inline void attend(const attend_args& given) {
    const attend_args args = given;
    const std::int64_t keys = args.key.count;
    const std::int64_t element_bytes = args.key.type == PRIMLET_F32                                    ? 4
                                       : args.key.type == PRIMLET_BF16 || args.key.type == PRIMLET_F16 ? 2
                                                                                                       : 1;
    row_prefetcher values{args.value, ticks_in(args.rows, args.key.size, keys) +
                                          keys * element_bytes * args.key.bytes / (16 * vector_bytes)};
    for (std::int64_t first = 0; first < keys; first += transposed_keys) {
        const std::int64_t count = (smaller(keys - first, transposed_keys) + least_row_size - 1) & -least_row_size;
        (element_bytes == 4   ? transpose_keys<std::uint32_t>
         : element_bytes == 2 ? transpose_keys<std::uint16_t>
                              : transpose_keys<std::uint8_t>)(given, first, count, values);
        multiply({args.queries, args.query_pitch, args.rows, args.transposed_rows, args.key.type, args.key.size, count,
                  args.scores + first, key_block},
                 values);
    }

    const partial_result& result = args.result;
    for (std::int64_t row = 0; row < args.rows; ++row) {
        weigh_row(args, row);
        for_each_of<16 / lanes>(
            [&](int vector) { store(result.values + (row + 1) * result.pitch - 16 + vector * lanes, vfloat(0.0F)); });
    }
    const std::int64_t columns = args.value.size > least_row_size ? args.value.size : least_row_size;
    row_prefetcher next_keys{args.next_key, ticks_in(args.rows, keys, columns)};
    multiply({args.scores, key_block, args.rows, args.value.rows, args.value.type, keys, columns, result.values,
              result.pitch},
             next_keys);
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
