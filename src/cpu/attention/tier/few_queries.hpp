// Attention for a few queries of each head. It reads keys and values once, in place, with the lanes along their rows.
#pragma once

#include "cpu/attention/tier/scores.hpp"
#include "cpu/simd/rows.hpp"

namespace primlet::cpu::attention::PRIMLET_TIER {

/// Calls visit(head, count) for the heads in pairs, which share their loads, and for one that is left.
template <class Visit>
PRIMLET_INLINE void for_each_pair(std::int64_t heads, Visit visit) {
    std::int64_t head = 0;
    for (; head + 2 <= heads; head += 2)
        visit(head, std::integral_constant<int, 2>{});
    if (head < heads)
        visit(head, std::integral_constant<int, 1>{});
}

/// Leaves the products of some queries with four keys, still spread over the lanes. A key past the last repeats that
/// one.
template <class Format, int Heads>
PRIMLET_INLINE void dot_four(const attend_args& args, const float* queries, std::int64_t first, vfloat* sums) {
    const typename Format::stored* rows[4];
    vfloat own[Heads * 4];
    for_each_of<4>([&](int index) { rows[index] = row_of<Format>(args.key, smaller(first + index, args.keys - 1)); });
    for_each_of<Heads * 4>([&](int index) { own[index] = vfloat(0.0F); });
    const auto add = [&](auto read) {
        vfloat factors[Heads];
        for_each_of<Heads>(
            [&](int head) { factors[head] = read(real_format<float>{}, queries + head * args.query_stride); });
        for_each_of<4>([&](int index) {
            const vfloat key = read(Format{}, rows[index]);
            for_each_of<Heads>(
                [&](int head) { own[4 * head + index] = mul_add(key, factors[head], own[4 * head + index]); });
        });
    };
    std::int64_t at = 0;
    for (; at + lanes <= args.size; at += lanes)
        add([=](auto format, const auto* row) { return load_as_real(format, row + at); });
    const std::int64_t rest = args.size - at;
    if (rest > 0 && at > 0) { // The last vector ends with the row, since a partial load can take ten times as long.
        const auto is_new = lane_numbers<float>() >= vfloat(static_cast<float>(lanes - rest));
        add([&](auto format, const auto* row) {
            return xsimd::select(is_new, load_as_real(format, row + args.size - lanes), vfloat(0.0F));
        });
    } else if (rest > 0) {
        add([=](auto format, const auto* row) { return load_as_real(format, row, rest); });
    }
    for_each_of<Heads * 4>([&](int index) { sums[index / 4 * lanes + index % 4] = own[index]; });
}

template <class Format>
[[gnu::flatten, gnu::noinline]] void find_scores(const attend_args& given) {
    const attend_args args = given;
    for (std::int64_t first = 0; first < args.keys; first += lanes)
        for_each_pair(args.heads, [&](std::int64_t head, auto heads) {
            vfloat sums[heads * lanes];
#pragma GCC unroll 1
            for (int key = 0; key < lanes; key += 4)
                dot_four<Format, heads>(args, args.queries + head * args.query_stride, first + key, sums + key);
            for_each_of<heads>([&](int own) {
                store(args.scores + (head + own) * key_block + first,
                      fold_rows<lanes>(sums + own * lanes, [](vfloat a, vfloat b) { return a + b; }));
            });
        });
}

/// Turns a head's scores into weights, and starts its partial result.
PRIMLET_INLINE void softmax_row(const attend_args& args, std::int64_t head) {
    float* const scores = args.scores + head * key_block;
    vfloat maxes(least_max);
    for (std::int64_t at = 0; at < args.keys; at += lanes) {
        vfloat x = load(scores + at);
        x = args.mask.values != nullptr
                ? masked(x, load(args.mask.values + head * args.mask.row_stride + at), args.mask.is_boolean)
                : checked(x);
        x = xsimd::select(lane_numbers<float>() < vfloat(static_cast<float>(args.keys - at)), x,
                          vfloat(minus_infinity));
        store(scores + at, x);
        maxes = max_or_second(x, maxes);
    }
    const vfloat max = in_each_lane(maxes, [](vfloat a, vfloat b) { return max_or_second(a, b); });
    vfloat sums(0.0F);
    for (std::int64_t at = 0; at < args.keys; at += lanes) {
        const vfloat weights = quick_exp(load(scores + at) - max);
        store(scores + at, weights);
        sums += weights;
    }
    float* const partial = args.partials + head * args.partial_stride;
    store(partial, max);
    partial[1] = sum_of_lanes(sums);
    for (std::int64_t at = 0; at < args.value_size; at += lanes)
        store(partial + partial_header + at, vfloat(0.0F));
}

/// Adds the weighted values of keys [first, end) to some vectors of the heads' results, from column `at` on. The last
/// of several may step back to end with the row. Returns how many columns they cover.
template <class Format, int Heads, int Vectors, class... Count>
PRIMLET_INLINE std::int64_t add_values(const attend_args& args, std::int64_t first_head, std::int64_t first,
                                       std::int64_t end, std::int64_t at, Count... count) {
    float* const results = args.partials + first_head * args.partial_stride + partial_header + at;
    const float* const weights = args.scores + first_head * key_block;
    const std::int64_t last = Vectors > 1 ? smaller(std::int64_t{Vectors} * lanes, args.value_size - at) - lanes : 0;
    const auto place = [=](std::int64_t vector) { return vector == Vectors - 1 ? last : vector * lanes; };
    const auto result_at = [=, stride = args.partial_stride](int index) {
        return results + index / Vectors * stride + place(index % Vectors);
    };
    vfloat sums[Heads * Vectors];
    for_each_of<Heads * Vectors>([&](int index) { sums[index] = load(result_at(index)); });
    for (std::int64_t key = first; key < end; ++key) {
        const auto* const row = row_of<Format>(args.value, key) + at;
        if (first_head == 0) // The hardware does not follow a few columns down the rows.
            prefetch_lines<Vectors * lanes * sizeof(*row)>(address_of(row) + 8 * args.value.stride);
        for_each_of<Vectors>([&](int vector) {
            const vfloat value = load_as_real(Format{}, row + place(vector), count...);
            for_each_of<Heads>([&](int head) {
                sums[head * Vectors + vector] =
                    mul_add(value, vfloat(weights[head * key_block + key]), sums[head * Vectors + vector]);
            });
        });
    }
    for_each_of<Heads * Vectors>([&](int index) { store(result_at(index), sums[index]); });
    return last + lanes;
}

template <class Format>
[[gnu::flatten, gnu::noinline]] void sum_values(const attend_args& given) {
    constexpr std::int64_t slab = 16; // The values of so many keys stay in L1 while the heads pass.
    const attend_args args = given;
    for (std::int64_t first = 0; first < args.keys; first += slab) {
        const std::int64_t end = smaller(first + slab, args.keys);
        for_each_pair(args.heads, [&](std::int64_t head, auto heads) {
            constexpr int most = heads == 1 || vector_registers == 32 ? 8 : 4; // So many vectors fit the registers.
            for (std::int64_t at = 0; at < args.value_size;) {
                // No vector is left alone at the end, where it could not step back.
                const std::int64_t left = (args.value_size - at + lanes - 1) / lanes;
                at += most == 8 && (left == 8 || left > 9) ? add_values<Format, heads, most>(args, head, first, end, at)
                      : left == 4 || left > 5              ? add_values<Format, heads, 4>(args, head, first, end, at)
                      : left > 2                           ? add_values<Format, heads, 3>(args, head, first, end, at)
                      : left == 2                          ? add_values<Format, heads, 2>(args, head, first, end, at)
                                  : add_values<Format, heads, 1>(args, head, first, end, at, args.value_size);
            }
        });
    }
}

[[gnu::flatten]] inline void attend(const attend_args& args) {
    with_format(args.key.type, [&]<class Format>(Format /*format*/) { find_scores<Format>(args); });
    for (std::int64_t head = 0; head < args.heads; ++head)
        softmax_row(args, head);
    with_format(args.value.type, [&]<class Format>(Format /*format*/) { sum_values<Format>(args); });
}

[[gnu::flatten]] inline bool merge(float* partials, std::int64_t stride, std::int64_t count, std::int64_t value_size,
                                   float* to) {
    float* const end = partials + count * stride;
    float max = least_max;
    for (const float* partial = partials; partial != end; partial += stride)
        max = partial[0] > max ? partial[0] : max;
    vfloat sum(0.0F);
    for (float* partial = partials; partial != end; partial += stride) {
        const vfloat factor = quick_exp(vfloat(partial[0] - max));
        sum = mul_add(vfloat(partial[1]), factor, sum);
        store(partial, factor);
    }
    vfloat check(0.0F);
    for (std::int64_t at = 0; at < value_size; at += lanes) {
        vfloat total(0.0F);
        for (const float* partial = partials; partial != end; partial += stride)
            total = mul_add(load(partial + partial_header + at), load(partial), total);
        const vfloat quotient = divided(total, sum);
        store(to + at, quotient);
        check = nan_unless_finite(quotient, check);
    }
    return !has_nan(check, check);
}

} // namespace primlet::cpu::attention::PRIMLET_TIER
