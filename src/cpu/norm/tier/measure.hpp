// Finds the mean and the variance of rows.
#pragma once

#include "cpu/norm/kernels.hpp"
#include "cpu/simd/rows.hpp"

namespace primlet::cpu::norm::PRIMLET_TIER {

/// The sums of x - pivot and of its square, still spread over the lanes.
struct row_sums {
    vfloat values;
    vfloat squares;
};

/// Kahan's summation, which does not stall at any length. An infinite total stays so.
PRIMLET_INLINE void add_compensated(vfloat& total, vfloat& excess, vfloat term) {
    const vfloat corrected = term - excess;
    const vfloat sum = total + corrected;
    excess = (sum - total) - corrected;
    excess = xsimd::select(xsimd::abs(excess) < vfloat(__builtin_inff()), excess, vfloat(0.0F));
    total = sum;
}

/// Sums one block of a row. Unless `ahead` is 0, it prefetches what lies so many bytes beyond the row.
template <bool Centres, bool HasPivot, class Row>
PRIMLET_INLINE row_sums sums_of_block(Row row, std::int64_t at, std::int64_t end, float pivot, std::int64_t ahead) {
    const vfloat zero(0.0F);
    four_vectors values{{zero, zero, zero, zero}};
    four_vectors squares = values;
    const auto add = [&](int part, vfloat x) {
        if constexpr (Centres)
            values.part[part] += x;
        squares.part[part] = mul_add(x, x, squares.part[part]);
    };
    for (; at + group_lanes <= end; at += group_lanes) {
        const four_vectors x = row.read(at);
        if (ahead != 0)
            row.prefetch(at, ahead);
        for_each_of<4>([&](int part) { add(part, HasPivot ? x.part[part] - pivot : x.part[part]); });
    }
    for (; at + lanes <= end; at += lanes)
        add(0, HasPivot ? row.read_vector(at, lanes) - pivot : row.read_vector(at, lanes));
    if (at < end) {
        const vfloat x = row.read_vector(at, end - at);
        const auto is_inside = lane_numbers<float>() < vfloat(static_cast<float>(end - at));
        add(1, HasPivot ? xsimd::select(is_inside, x - pivot, zero) : x);
    }
    const auto folded = [](const four_vectors& x) { return (x.part[0] + x.part[1]) + (x.part[2] + x.part[3]); };
    return {folded(values), folded(squares)};
}

constexpr std::int64_t block_columns = 32 * group_lanes;

struct sum_of_blocks {
    PRIMLET_INLINE void add(const row_sums& block) {
        add_compensated(total.values, excess.values, block.values);
        add_compensated(total.squares, excess.squares, block.squares);
    }

    row_sums total{vfloat(0.0F), vfloat(0.0F)};
    row_sums excess = total;
};

template <bool Centres, bool HasPivot, class Row>
PRIMLET_INLINE row_sums sums_of(Row row, std::int64_t count, float pivot, std::int64_t ahead = 0) {
    if (count <= block_columns)
        return sums_of_block<Centres, HasPivot>(row, 0, count, pivot, ahead);
    sum_of_blocks all;
    for (std::int64_t at = 0; at < count; at += block_columns)
        all.add(sums_of_block<Centres, HasPivot>(row, at, smaller(at + block_columns, count), pivot, ahead));
    return all.total;
}

[[gnu::noinline, gnu::flatten]] inline row_sums sums_around(const norm_args& args, std::int64_t row, float pivot) {
    return sums_of<true, true>(float_row<false>{args.src, row}, args.columns, pivot);
}

/// Shorter rows have kernels without a loop along them, which would take longer than the elements.
constexpr int long_row = group_lanes + 1;

/// Yet shorter rows are faster transposed. The limit is lower where masks make a partial vector free.
constexpr int least_columns = has_masks ? lanes * 3 / 4 : lanes * 3 / 2;

template <class Visit>
PRIMLET_INLINE void with_vectors_in(std::int64_t columns, Visit visit) {
    if constexpr (least_columns <= lanes)
        if (columns <= lanes)
            return visit(std::integral_constant<int, 1>{});
    columns <= 2 * lanes   ? visit(std::integral_constant<int, 2>{})
    : columns <= 3 * lanes ? visit(std::integral_constant<int, 3>{})
                           : visit(std::integral_constant<int, 4>{});
}

/// The last of several vectors moves back, to end with the row.
template <int Vectors>
PRIMLET_INLINE std::int64_t start_of(int vector, std::int64_t columns) {
    return vector < Vectors - 1 || Vectors == 1 ? vector * lanes : columns - lanes;
}

template <bool InF32, bool Centres, int Vectors>
PRIMLET_INLINE void sum_short_rows(const norm_args args, std::int64_t first, std::int64_t count, vfloat* values,
                                   vfloat* squares) {
    const auto is_new = lane_numbers<float>() >= vfloat(static_cast<float>(Vectors * lanes - args.columns));
    for (std::int64_t row = 0; row < count; ++row) {
        const float_row<InF32> src{args.src, first + row};
        vfloat sum = Vectors == 1 ? src.read_vector(0, args.columns)
                                  : xsimd::select(is_new, src.read_vector(args.columns - lanes, lanes), vfloat(0.0F));
        vfloat square = sum * sum;
        for_each_of<Vectors - 1>([&](int vector) {
            const vfloat x = src.read_vector(vector * lanes, lanes);
            sum += x;
            square = mul_add(x, x, square);
        });
        if constexpr (Centres)
            values[row] = sum;
        squares[row] = square;
    }
}

/// The row_coefficients of up to `lanes` rows.
struct batch_coefficients {
    float pivots[lanes];
    float factors[lanes];
    float offsets[lanes];
};

/// While a row of src is measured, its row of dst is prefetched. This is the distance between the two.
PRIMLET_INLINE std::int64_t prefetch_distance(const norm_args& args, std::int64_t row) {
    return !args.prefetches
               ? 0
               : address_of(args.dst.data) - address_of(args.src.data) + row * (args.dst.stride - args.src.stride);
}

/// A batch that is being measured. Sums beyond its count are left from the batch before, and change no result.
struct batch_sums {
    PRIMLET_INLINE batch_sums() {
        for_each_of<lanes>([&](int row) { values[row] = squares[row] = vfloat(0.0F); });
    }

    template <bool InF32, bool Centres>
    PRIMLET_INLINE void add_row(const norm_args& args, std::int64_t row) {
        keep<Centres>(row, sums_of<Centres, false>(float_row<InF32>{args.src, first + row}, args.columns, 0,
                                                   prefetch_distance(args, first + row)));
    }

    template <bool Centres>
    PRIMLET_INLINE void keep(std::int64_t row, const row_sums& own) {
        if constexpr (Centres)
            values[row] = own.values;
        squares[row] = own.squares;
    }

    vfloat values[lanes];
    vfloat squares[lanes];
    std::int64_t first = 0;
    std::int64_t count = 0;
};

template <bool InF32, bool Centres>
[[gnu::noinline, gnu::flatten]] void sum_batch(const norm_args& args, batch_sums& sums) {
    if (args.columns < long_row)
        return with_vectors_in(args.columns, [&](auto vectors) {
            sum_short_rows<InF32, Centres, vectors>(args, sums.first, sums.count, sums.values, sums.squares);
        });
    for (std::int64_t row = 0; row < sums.count; ++row)
        sums.add_row<InF32, Centres>(args, row);
}

/// The means of x - pivot and of its square, with a lane for each row.
struct moments {
    PRIMLET_INLINE moments(batch_sums& batch, std::int64_t columns, bool centres) {
        const auto mean_of = [share = 1 / static_cast<float>(columns)](vfloat* sums) {
            return fold_rows<lanes>(sums, [](vfloat a, vfloat b) { return a + b; }) * share;
        };
        mean = centres ? mean_of(batch.values) : vfloat(0.0F);
        square = mean_of(batch.squares);
    }

    /// Where the variance would lose over two bits, or the squares overflow, another pass measures from the mean. A row
    /// that is constant to its last few bits takes a third pass.
    [[nodiscard]] PRIMLET_INLINE auto is_accurate() const {
        return (mean * mean <= square * 0.7F) & (square < vfloat(__builtin_inff()));
    }

    [[nodiscard]] PRIMLET_INLINE vfloat factor(float epsilon) const {
        return vfloat(1.0F) / xsimd::sqrt(max_or_second(vfloat(0.0F), mul_add(-mean, mean, square)) + epsilon);
    }

    vfloat mean;
    vfloat square;
};

/// Finds the coefficients of a batch, whose rows share one vector of divisions and square roots.
template <bool Centres>
[[gnu::noinline, gnu::flatten]] void finalise(const norm_args& args, batch_sums& batch,
                                              batch_coefficients& coefficients) {
    moments found{batch, args.columns, Centres};
    store(coefficients.pivots, vfloat(0.0F));
    for (int pass = 1; Centres && pass < most_measurements && !xsimd::all(found.is_accurate()); ++pass) {
        float moves[lanes];
        store(moves, xsimd::select(found.is_accurate(), vfloat(0.0F), found.mean));
        for (std::int64_t row = 0; row < batch.count; ++row)
            if (moves[row] != 0)
                batch.keep<true>(row, sums_around(args, batch.first + row, coefficients.pivots[row] += moves[row]));
        found = {batch, args.columns, Centres};
    }
    const vfloat factor = found.factor(args.epsilon);
    store(coefficients.factors, factor);
    store(coefficients.offsets, -found.mean * factor);
}

} // namespace primlet::cpu::norm::PRIMLET_TIER
