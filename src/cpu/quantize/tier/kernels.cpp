#include "cpu/quantize/kernels.hpp"

#include "cpu/simd/rows.hpp"

namespace primlet::cpu::quantize::PRIMLET_TIER {
namespace {

struct range {
    vfloat least = vfloat(0.0F);
    vfloat most = vfloat(0.0F);

    PRIMLET_INLINE void add(vfloat x) { *this = joined({x, x}, *this); }

    PRIMLET_INLINE static range joined(range a, range b) {
        return {min_or_second(a.least, b.least), max_or_nan(a.most, b.most)};
    }

    /// Loads the ranges from this index on.
    PRIMLET_INLINE static range read(const float* least, const float* most, std::int64_t index) {
        return {load(least + index), load(most + index)};
    }

    PRIMLET_INLINE void write(float* to_least, float* to_most, std::int64_t index) const {
        store(to_least + index, least);
        store(to_most + index, most);
    }
};

template <int Distance, bool Second>
PRIMLET_INLINE range from_pairs(range a, range b) {
    return {cpu::PRIMLET_TIER::from_pairs<Distance, Second>(a.least, b.least),
            cpu::PRIMLET_TIER::from_pairs<Distance, Second>(a.most, b.most)};
}

/// Calls visit(format, row_at), where row_at(index) is a typed pointer.
PRIMLET_INLINE void with_rows(const float_rows src, auto visit) {
    with_format(src.type, [&]<class Format>(Format format) {
        visit(format, [=](std::int64_t row) { return row_of<Format>(src, row); });
    });
}

/// Calls visit(at, read) for each vector from `at` to `length`, where read(row) loads that vector of a row. The last
/// vector is padded with zeros, unless it may overlap the one before, which is faster.
template <bool MayOverlap>
PRIMLET_INLINE void for_each_vector(auto format, std::int64_t at, std::int64_t length, auto visit) {
    const auto visit_whole = [&](std::int64_t first) {
        visit(first, [=](const auto* row) { return load_as_real(format, row + first); });
    };
    for (; at + lanes <= length; at += lanes)
        visit_whole(at);
    if (MayOverlap && at < length && at > 0)
        visit_whole(length - lanes);
    else if (at < length)
        visit(at, [=](const auto* row) { return load_as_real(format, row + at, length - at); });
}

/// Four rows at a time share the loads and stores of the ranges. The last row is repeated to make up the last four.
[[gnu::flatten]] void widen_down(const grouped_rows& given, float* least, float* most) {
    constexpr int together = 4;
    const grouped_rows all = given;
    with_rows(all.src, [&](auto format, auto row_at) {
        for (std::int64_t first = 0; first < all.rows; first += together) {
            decltype(row_at(0)) rows[together];
            for_each_of<together>([&](int row) { rows[row] = row_at(smaller(first + row, all.rows - 1)); });
            for_each_vector<false>(format, 0, all.length, [&](std::int64_t at, auto read) {
                range own = range::read(least, most, at);
                for_each_of<together>([&](int row) { own.add(read(rows[row])); });
                own.write(least, most, at);
            });
        }
    });
}

PRIMLET_INLINE range range_of_group(auto format, const auto* group, std::int64_t length) {
    range even;
    range odd;
    std::int64_t at = 0;
    for (; at + 2 * lanes <= length; at += 2 * lanes) {
        even.add(load_as_real(format, group + at));
        odd.add(load_as_real(format, group + at + lanes));
    }
    for_each_vector<true>(format, at, length, [&](std::int64_t /*at*/, auto read) { even.add(read(group)); });
    return range::joined(even, odd);
}

/// Takes as many groups at a time as a vector has lanes, so that they share one horizontal reduction.
[[gnu::flatten]] void widen_along(const grouped_rows& given, float* least, float* most) {
    const grouped_rows all = given;
    with_rows(all.src, [&](auto format, auto row_at) {
        for (std::int64_t first = 0, row = 0, group = 0; row < all.rows; first += lanes) {
            range each[lanes];
            for (int lane = 0; lane < lanes && row < all.rows; ++lane) {
                each[lane] = range_of_group(format, row_at(row) + group * all.length, all.length);
                if (++group == all.groups)
                    group = 0, ++row;
            }
            const range folded = fold_rows<lanes>(each, [](range a, range b) { return range::joined(a, b); });
            range::joined(folded, range::read(least, most, first)).write(least, most, first);
        }
    });
}

[[gnu::flatten]] void scale_down(const grouped_rows& given, const float* scales, const float* zero_points, float* to,
                                 std::int64_t to_stride) {
    const grouped_rows all = given;
    with_rows(all.src, [&](auto format, auto row_at) {
        for (std::int64_t row = 0; row < all.rows; ++row, to += to_stride)
            for_each_vector<false>(format, 0, all.length, [&](std::int64_t at, auto read) {
                store(to + at, read(row_at(row)) / load(scales + at) + load(zero_points + at));
            });
    });
}

/// The store for a group of under a vector spills into the next group, which then overwrites it.
[[gnu::flatten]] void scale_along(const grouped_rows& given, const float* scales, const float* zero_points, float* to,
                                  std::int64_t to_stride) {
    const grouped_rows all = given;
    with_rows(all.src, [&](auto format, auto row_at) {
        for (std::int64_t row = 0; row < all.rows; ++row, to += to_stride)
            for (std::int64_t first = 0; first < all.groups * all.length; first += all.length) {
                const vfloat scale(*scales++);
                const vfloat zero_point(*zero_points++);
                for_each_vector<true>(format, 0, all.length, [&](std::int64_t at, auto read) {
                    store(to + first + at, read(row_at(row) + first) / scale + zero_point);
                });
            }
    });
}

/// The nearest whole number between two whole bounds, which are small. Adding so large a number drops the fraction.
PRIMLET_INLINE vfloat nearest_between(vfloat x, vfloat least, vfloat most) {
    const vfloat shift(0x1.8p23F);
    return (min_or_second(max_or_second(x, least), most) + shift) - shift;
}

/// Without zero points, a group's extreme goes to the negative side, which has one code more. With them, the middle of
/// its range goes to the middle of the codes.
[[gnu::flatten]] void propose(const group_ranges& groups, const search_space& space, const float* scales,
                              trial* trials) {
    const vfloat least_code(space.least_code);
    const vfloat most_code(space.most_code);
    const vfloat half(0.5F);
    for (std::int64_t at = 0; at < groups.count; at += lanes) {
        const vfloat least = load(groups.least + at) / load(scales + at);
        const vfloat most = load(groups.most + at) / load(scales + at);
        const vfloat extreme =
            space.has_zero_points ? (most - least) * half : xsimd::select(most > -least, -most, -least);
        const vfloat reach = space.has_zero_points ? (most_code - least_code) * half : -least_code;
        for (int index = 0; index < most_trials; ++index) {
            const vfloat factor = (reach + vfloat(space.overshoots[index])) / extreme;
            const vfloat centred = (least_code + most_code - (least + most) * factor) * half;
            store(trials[index].factors + at, factor);
            store(trials[index].zero_points + at,
                  space.has_zero_points ? nearest_between(centred, least_code, most_code) : vfloat(0.0F));
        }
    }
}

PRIMLET_INLINE void add_to_sums(const float* values, std::int64_t rows, const search_space& space, trial& tried,
                                std::int64_t at) {
    const vfloat factor = load(tried.factors + at);
    const vfloat least = vfloat(space.least_code) - load(tried.zero_points + at);
    const vfloat most = vfloat(space.most_code) - load(tried.zero_points + at);
    vfloat errors(0.0F);
    vfloat products(0.0F);
    vfloat squares(0.0F);
    for (std::int64_t row = 0; row < rows; ++row) {
        const vfloat y = load(values + row * lanes) * factor;
        const vfloat code = nearest_between(y, least, most);
        errors = mul_add(y - code, y - code, errors);
        products = mul_add(y - code, code, products);
        squares = mul_add(code, code, squares);
    }
    store(tried.errors + at, load(tried.errors + at) + errors);
    store(tried.products + at, load(tried.products + at) + products);
    store(tried.squares + at, load(tried.squares + at) + squares);
}

/// The trials share one conversion and one division of each element.
[[gnu::flatten]] void measure(const grouped_rows& given, const search_space& space, const float* scales, trial* trials,
                              int count) {
    constexpr std::int64_t together = 64;
    const grouped_rows all = given;
    alignas(cache_line) float values[together * lanes];
    for (std::int64_t at = 0; at < all.length; at += lanes)
        for (std::int64_t first = 0; first < all.rows; first += together) {
            const std::int64_t rows = smaller(together, all.rows - first);
            with_rows(all.src, [&](auto format, auto row_at) {
                for (std::int64_t row = 0; row < rows; ++row)
                    store(values + row * lanes,
                          load_as_real(format, row_at(first + row) + at, all.length - at) / load(scales + at));
            });
            for (int index = 0; index < count; ++index)
                add_to_sums(values, rows, space, trials[index], at);
        }
}

/// The scale of least squares, Σ x q / Σ q², shrinks every layer a little, and that compounds through a model. This
/// takes Σ x² / Σ x q, whose error is as good as equal, and is orthogonal to the weights.
[[gnu::flatten]] void fit_best(const trial* trials, std::int64_t groups, const float* scales, float* to_scales,
                               float* to_zero_points) {
    for (std::int64_t at = 0; at < groups; at += lanes) {
        vfloat least_error(__builtin_inff());
        vfloat ratio(__builtin_nanf(""));
        vfloat zero_point(0.0F);
        for (const trial* tried = trials; tried < trials + most_trials; ++tried) {
            const vfloat step = vfloat(1.0F) / load(tried->factors + at);
            const vfloat errors = load(tried->errors + at);
            const vfloat products = load(tried->products + at);
            const vfloat squares = load(tried->squares + at);
            const vfloat error = (errors - products * products / squares) * step * step;
            const vfloat correction = (products + errors) / (squares + products);
            const auto is_better = error < least_error;
            least_error = xsimd::select(is_better, error, least_error);
            ratio = xsimd::select(is_better, mul_add(correction, step, step), ratio);
            zero_point = xsimd::select(is_better, load(tried->zero_points + at), zero_point);
        }
        store(to_scales + at, ratio * load(scales + at));
        store(to_zero_points + at, zero_point);
    }
}

} // namespace

constinit const kernel_table kernels{
    {widen_down, scale_down}, {widen_along, scale_along}, {propose, measure, fit_best}};

} // namespace primlet::cpu::quantize::PRIMLET_TIER
