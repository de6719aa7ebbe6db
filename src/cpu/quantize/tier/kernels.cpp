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

} // namespace

constinit const kernel_table kernels{{widen_down, scale_down}, {widen_along, scale_along}};

} // namespace primlet::cpu::quantize::PRIMLET_TIER
