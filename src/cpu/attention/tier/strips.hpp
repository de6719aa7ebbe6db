// The scores of a strip of rows with a lane each, whichever unit made their products.
#pragma once

#include "cpu/attention/tier/scores.hpp"

namespace primlet::cpu::attention::PRIMLET_TIER {

/// One key, under the rows of one column of a strip.
struct strip_lanes {
    [[nodiscard]] PRIMLET_INLINE vfloat of_keys(const float* array) const { return static_cast<vfloat>(array[key]); }
    [[nodiscard]] PRIMLET_INLINE vfloat of_rows(const float* array) const { return load(array + column); }
    [[nodiscard]] PRIMLET_INLINE vfloat keys() const { return number; }
    [[nodiscard]] PRIMLET_INLINE vfloat mask(const mask_block& block) const {
        const float* const own = block.values + key * block.key_stride;
        return block.row_stride == 0 ? vfloat(*own) : load(own + column);
    }

    std::int64_t column;
    std::int64_t key;
    vfloat number;
};

/// The result is NaN where a score is not finite.
PRIMLET_INLINE vfloat checked_max(const float* scores, std::int64_t keys, std::int64_t width, vfloat start) {
    const vfloat zero(0.0F);
    vfloat maxes[4]{start, start, start, start};
    vfloat checks[4]{zero, zero, zero, zero};
    const auto take = [&](std::int64_t key, int index) {
        const vfloat own = load(scores + key * width);
        maxes[index] = max_or_second(own, maxes[index]);
        checks[index] = nan_unless_finite(own, checks[index]);
    };
    std::int64_t key = 0;
    for (; key + 4 <= keys; key += 4)
        for_each_of<4>([&](int index) { take(key + index, index); });
    for (; key < keys; ++key)
        take(key, 0);
    const vfloat max = max_or_second(max_or_second(maxes[0], maxes[1]), max_or_second(maxes[2], maxes[3]));
    return max + ((checks[0] + checks[1]) + (checks[2] + checks[3]));
}

/// Turns a column's products into scores, and returns the largest of those and of `max`.
PRIMLET_INLINE vfloat find_scores(const strip_args& strip, std::int64_t column, float scale, vfloat max) {
    float* const scores = strip.scores + column;
    const bool has_plain = scale == 1 && !changes_all(strip.terms);
    const std::int64_t plain_begin = has_plain ? strip.terms.common_begin : 0;
    const std::int64_t plain_end = has_plain ? strip.terms.common_end : 0;
    const auto change = [&](std::int64_t begin, std::int64_t end) {
        for (strip_lanes own{column, begin, vfloat(static_cast<float>(begin))}; own.key < end;
             ++own.key, own.number += 1.0F) {
            const vfloat score = score_of(load(scores + own.key * strip.width) * scale, strip.terms, own);
            store(scores + own.key * strip.width, score);
            max = max_or_second(score, max);
        }
    };
    change(0, plain_begin);
    change(plain_end, strip.keys);
    return checked_max(scores + plain_begin * strip.width, plain_end - plain_begin, strip.width, max);
}

} // namespace primlet::cpu::attention::PRIMLET_TIER
