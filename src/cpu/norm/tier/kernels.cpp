#include "cpu/norm/kernels.hpp"

#include "cpu/simd/rows.hpp"

namespace primlet::cpu::PRIMLET_TIER {
namespace {

/// The mean and the mean square of x - pivot.
struct moments {
    double mean;
    double square;
};

template <bool HasPivot>
PRIMLET_INLINE moments moments_of(float_row row, std::int64_t count, double share, float pivot) {
    constexpr std::int64_t block = 32 * group_lanes; // Summed in f32. The blocks are summed in f64.
    const vfloat zero(0.0F);
    moments total{};
    for (std::int64_t at = 0; at < count;) {
        four_vectors sums{{zero, zero, zero, zero}};
        four_vectors squares = sums;
        const auto add = [&](int part, vfloat x) {
            sums.part[part] += x;
            squares.part[part] = mul_add(x, x, squares.part[part]);
        };
        const std::int64_t end = smaller(at + block, count);
        for (; at + group_lanes <= end; at += group_lanes) {
            const four_vectors x = row.read(at);
            for_each_of<4>([&](int part) { add(part, HasPivot ? x.part[part] - pivot : x.part[part]); });
        }
        if (at < end) {
            const four_vectors x = row.read(at, end - at);
            for_each_of<4>([&](int part) {
                const auto is_inside = lane_numbers<float>() < vfloat(static_cast<float>(end - at - part * lanes));
                add(part, HasPivot ? xsimd::select(is_inside, x.part[part] - pivot, zero) : x.part[part]);
            });
            at = end;
        }
        const auto folded = [](const four_vectors& x) {
            return sum_of_lanes((x.part[0] + x.part[1]) + (x.part[2] + x.part[3]));
        };
        total = {total.mean + folded(sums), total.square + folded(squares)};
    }
    return {total.mean * share, total.square * share};
}

[[gnu::noinline, gnu::flatten]] moments moments_around(float_row row, std::int64_t count, double share, float pivot) {
    return moments_of<true>(row, count, share, pivot);
}

/// normalised = (x - pivot) * factor + offset
struct row_terms {
    float pivot;
    float factor;
    float offset;
};

PRIMLET_INLINE row_terms measure(const norm_args& args, std::int64_t index, double share) {
    const float_row row{args.src, index};
    moments found = moments_of<false>(row, args.columns, share, 0);
    float pivot = 0;
    if (!args.centres) {
        found.mean = 0;
    } else if (!(found.mean * found.mean < 0.7 * found.square) || __builtin_isinf(found.square)) {
        // The variance would lose more than two bits, so a second pass measures from the mean.
        pivot = static_cast<float>(found.mean);
        found = moments_around(row, args.columns, share, pivot);
    }
    const auto variance = static_cast<float>(found.square - found.mean * found.mean);
    const float factor = 1 / __builtin_sqrtf((variance < 0 ? 0 : variance) + args.epsilon);
    return {pivot, factor, static_cast<float>(-found.mean) * factor};
}

PRIMLET_INLINE void apply(const norm_args& args, std::int64_t index, row_terms terms) {
    const float_row src{args.src, index};
    const float_row dst{args.dst, index};
    const auto results = [&](std::int64_t at, auto... count) {
        four_vectors x = src.read(at, count...);
        const auto of = [&](const float* row, int part) {
            return load_as_real(real_format<float>{}, row + at + part * lanes, count - part * lanes...);
        };
        for_each_of<4>([&](int part) {
            x.part[part] = mul_add(x.part[part] - terms.pivot, vfloat(terms.factor), vfloat(terms.offset));
        });
        if (args.scale != nullptr && args.shift != nullptr)
            for_each_of<4>(
                [&](int part) { x.part[part] = mul_add(x.part[part], of(args.scale, part), of(args.shift, part)); });
        else if (args.scale != nullptr)
            for_each_of<4>([&](int part) { x.part[part] *= of(args.scale, part); });
        else if (args.shift != nullptr)
            for_each_of<4>([&](int part) { x.part[part] += of(args.shift, part); });
        return x;
    };

    // A streamed row starts with what comes before its first whole cache line.
    const auto before_line = static_cast<std::int64_t>(-dst.address(0) % cache_line) / dst.element_bytes();
    std::int64_t end = args.streams ? smaller(before_line, args.columns) : 0;
    const std::uintptr_t ahead = 2 * args.src.stride;
    for (std::int64_t at = 0; at < args.columns; end = args.columns) {
        for (; at + group_lanes <= end; at += group_lanes) {
            prefetch_lines<4 * vector_bytes>(src.address(at) + ahead);
            dst.write(at, results(at), args.streams && at >= before_line);
        }
        if (at < end)
            dst.write_first(at, results(at, end - at), end - at);
        at = end;
    }
}

/// Each row is measured before the last one is written, so that no write waits for a square root.
[[gnu::flatten]] void normalise_rows(const norm_args& given) {
    const norm_args args = given;
    const double share = 1 / static_cast<double>(args.columns);
    row_terms next{};
    for (std::int64_t row = -1; row < args.rows; ++row) {
        const row_terms own = next;
        if (row + 1 < args.rows)
            next = measure(args, row + 1, share);
        if (row >= 0)
            apply(args, row, own);
    }
}

} // namespace

constinit const norm_kernel normalise = normalise_rows;

} // namespace primlet::cpu::PRIMLET_TIER
