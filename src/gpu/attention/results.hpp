// A row's last steps, and its way through f64 if those leave the range of f32.
#pragma once

#include "gpu/attention/pieces.hpp"
#include "gpu/attention/score_terms.hpp"

namespace primlet::gpu::attention {

template <class Real>
struct row_end {
    /// `max` is a true score here, and not one in the call's unit.
    PRIMLET_DEVICE static row_end with_sink(Real max, Real sum, Real sink) {
        if (sum == 0)
            return {0, sink};
        const Real top = std::fmax(max, sink);
        const Real kept = std::exp(max - top);
        const Real total = sum * kept + std::exp(sink - top);
        return {kept / total, top + std::log(total)};
    }

    Real factor; ///< Of the weighted sums.
    Real log_sum_exp;
};

PRIMLET_DEVICE row_end<float> end_of_row(const attention_args& args, const row_place& place, weight_sum weights) {
    if (!is_given(args.sinks) && !is_given(args.log_sum_exp))
        return {weights.sum == 0 ? 0 : 1 / weights.sum, 0};
    return row_end<float>::with_sink(weights.max * args.score_unit, weights.sum,
                                     place.entry_of(args.sinks, -infinity()));
}

/// Adding 0 turns a negative zero into the other, so that it does not matter which hidden keys were multiplied.
PRIMLET_DEVICE float result_of(float sum, const row_end<float>& end) { return std::fma(sum, end.factor, 0.0F); }

PRIMLET_DEVICE bool is_in_range(const attention_args& args, float result) { return std::fabs(result) <= args.largest; }

template <class Real>
PRIMLET_DEVICE void store_result(const attention_args& args, const row_place& place, int column, Real result) {
    if (column < args.dst.size)
        store_real(args.dst.elements, place.offset_in(args.dst) + column * args.dst.column_stride, result);
}

PRIMLET_DEVICE void store_log_sum_exp(const attention_args& args, const row_place& place, float value) {
    if (is_given(args.log_sum_exp))
        *reinterpret_cast<float*>(place.address_in(args.log_sum_exp)) = value;
}

/// A warp writes what a row of no query has.
PRIMLET_DEVICE void clear_row(const attention_args& args, const row_place& place) {
    PRIMLET_NO_UNROLL
    for (int column = thread_index() % 32; column < args.dst.size; column += 32)
        store_result(args, place, column, 0.0F);
    if (thread_index() % 32 == 0)
        store_log_sum_exp(args, place, -infinity());
}

/// What a thread of attend_in_f64 found of its key, in shared memory.
struct f64_key {
    double score;
    double value_scale;
    const std::byte* value_row;
    bool is_seen;
    bool hides_non_finite;
    bool has_page;
};

PRIMLET_DEVICE f64_key score_in_f64(const attention_args& args, const head_group& heads, int row, int key) {
    const row_place query = heads.place_of_row(args, row);
    float bias = 0;
    if (is_given(args.mask))
        with_mask(args.mask,
                  [&](auto bias_at) { bias = bias_at(query.offset_in(args.mask) + key * args.mask.column_stride); });
    const row_place place = heads.place_of_key(args, key);
    if (bias == -infinity() || place.owner < 0)
        return {0, 0, nullptr, bias != -infinity(), false, false};

    const bool hides = bias <= hiding_bias;
    const double key_scale = place.entry_of(args.key_scales, 1);
    double score = 0;
    PRIMLET_NO_UNROLL
    for (int column = 0; column < args.key.size; ++column) {
        const double x = element_of(args.key, place.address_in(args.key), column) * key_scale;
        score += element_of(args.query, query.address_in(args.query), column) * (hides ? finite_or_zero(x) : x);
    }
    score *= args.scale;
    if (args.soft_cap != 0)
        score = args.soft_cap * std::tanh(score / args.soft_cap);
    const double distance = std::fabs(static_cast<double>(key - heads.position_of(args, row / args.group)));
    score += bias - query.entry_of(args.alibi_slopes, 0) * distance;
    return {score, place.entry_of(args.value_scales, 1), place.address_in(args.value), true, hides, true};
}

/// The whole block computes one slice of one row, a key at a time. A row that sees a page out of range gives zeros.
PRIMLET_COLD void attend_in_f64(const attention_args& args, head_group heads, int row, int slice) {
    auto* const found = reinterpret_cast<f64_key*>(shared_memory());
    const span keys = heads.keys_seen_by(args, row / args.group, row / args.group);
    const int column =
        thread_index() < args.slice_columns ? slice * args.slice_columns + thread_index() : args.dst.size;
    double max = -0x1.FFFFFFFFFFFFFp1023;
    double sum = 0;
    double total = 0;
    bool has_pages = true;
    for (int first = keys.begin; first < keys.end && has_pages && !is_nan(sum); first += block_threads()) {
        const int count = smaller(block_threads(), keys.end - first);
        barrier();
        if (thread_index() < count)
            found[thread_index()] = score_in_f64(args, heads, row, first + thread_index());
        barrier();
        PRIMLET_NO_UNROLL
        for (int index = 0; index < count && has_pages && !is_nan(sum); ++index) {
            const f64_key& key = found[index];
            if (!key.is_seen)
                continue;
            has_pages = key.has_page;
            const bool rises = key.score > max;
            const double ratio = std::exp(-std::fabs(key.score - max));
            const double weight = rises ? std::fma(key.score, 0.0, 1.0) : ratio; // An infinite score gives NaN.
            const double value = element_of(args.value, key.value_row, column) * key.value_scale;
            max = rises ? key.score : max;
            sum = sum * (rises ? ratio : 1) + weight;
            total = total * (rises ? ratio : 1) + weight * (key.hides_non_finite ? finite_or_zero(value) : value);
        }
    }
    const row_place place = heads.place_of_row(args, row);
    const auto end = row_end<double>::with_sink(max, has_pages ? sum : 0, place.entry_of(args.sinks, -infinity()));
    store_result(args, place, column, sum == 0 || !has_pages ? 0 : total * end.factor);
    if (slice == 0 && thread_index() == 0)
        store_log_sum_exp(args, place, static_cast<float>(end.log_sum_exp));
}

} // namespace primlet::gpu::attention
