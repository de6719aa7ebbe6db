#include "cpu/group_norm/kernels.hpp"

#include "cpu/eltwise/functions.hpp"
#include "cpu/norm/tier/measure.hpp"

namespace primlet::cpu::group_norm::PRIMLET_TIER {
namespace {

[[gnu::flatten]] sums measure_rows(const float_rows& src, std::int64_t rows, std::int64_t columns, float pivot) {
    using namespace norm::PRIMLET_TIER;
    sum_of_blocks all;
    for (std::int64_t row = 0; row < rows; ++row)
        for (std::int64_t at = 0; at < columns; at += block_columns)
            all.add(sums_of_block<true, true>(float_row<false>{src, row}, at, smaller(at + block_columns, columns),
                                              pivot, 0));
    return {sum_of_lanes(all.total.values), sum_of_lanes(all.total.squares)};
}

PRIMLET_INLINE void add_to(double* totals, vfloat terms) {
    const auto both = bits_as<raw<float>>(terms);
    store_raw(totals, load_raw<raw<double>>(totals) + to_double(half_of<0>(both)));
    store_raw(totals + lanes / 2, load_raw<raw<double>>(totals + lanes / 2) + to_double(half_of<1>(both)));
}

/// Sums `Count` vectors of columns over a block of rows. Only a single vector may have a `count` of fewer columns.
template <class Format, int Count>
PRIMLET_INLINE void measure_block(const column_args& args, std::int64_t first, std::int64_t end, std::int64_t at,
                                  std::int64_t count = lanes) {
    const auto is_inside = lane_numbers<float>() < vfloat(static_cast<float>(count));
    vfloat pivots[Count];
    vfloat values[Count];
    vfloat squares[Count];
    for_each_of<Count>([&](int part) {
        pivots[part] = load(args.pivots + at + part * lanes);
        if constexpr (Count == 1)
            pivots[part] = xsimd::select(is_inside, pivots[part], vfloat(0.0F));
        values[part] = squares[part] = vfloat(0.0F);
    });
    for (std::int64_t row = first; row < end; ++row) {
        const auto* const from = row_of<Format>(args.src, row) + at;
        if (args.prefetches)
            for (std::size_t line = 0; line < Count * lanes * sizeof *from; line += cache_line)
                prefetch_to_l2(address_of(from) + block_rows * args.src.stride + line);
        for_each_of<Count>([&](int part) {
            const vfloat x = load_as_real(Format{}, from + part * lanes, count) - pivots[part];
            values[part] += x;
            squares[part] = mul_add(x, x, squares[part]);
        });
    }
    for_each_of<Count>([&](int part) {
        add_to(args.values + at + part * lanes, values[part]);
        add_to(args.squares + at + part * lanes, squares[part]);
    });
}

[[gnu::flatten]] void measure_columns(const column_args& given) {
    const column_args args = given;
    with_format(args.src.type, [&]<class Format>(Format) {
        for (std::int64_t first = 0; first < args.rows; first += block_rows) {
            const std::int64_t end = smaller(first + block_rows, args.rows);
            std::int64_t at = 0;
            for (; at + group_lanes <= args.columns; at += group_lanes)
                measure_block<Format, 4>(args, first, end, at);
            for (; at < args.columns; at += lanes)
                measure_block<Format, 1>(args, first, end, at, smaller(lanes, args.columns - at));
        }
    });
}

/// The post-ops run between the load and the store, so that their arithmetic hides the wait for memory.
PRIMLET_INLINE void run_post_ops(const apply_args& args, four_vectors& x) {
    for (int index = 0; index < args.post_op_count; ++index)
        with_function(
            args.post_ops[index],
            [&](auto of_one) { x = four_vectors::of([&](int part) { return of_one(x.part[part]); }); },
            [](auto /*of_two*/) {});
}

template <bool ByRow, bool HasPostOps>
[[gnu::flatten, gnu::noinline]] void apply_to_rows(const apply_args& given) {
    const apply_args args = given;
    for (std::int64_t row = 0; row < args.rows; ++row) {
        const float_row<false> src{args.src, row};
        const float_row<false> dst{args.dst, row};
        const auto step = [&](const float* factors, const float* offsets, std::int64_t at, const four_vectors& x) {
            return four_vectors::of([&](int part) {
                const std::int64_t term = args.first_term + (ByRow ? row : at + part * lanes);
                return ByRow ? mul_add(x.part[part], vfloat(factors[term]), vfloat(offsets[term]))
                             : mul_add(x.part[part], load(factors + term), load(offsets + term));
            });
        };
        const bool streams = args.non_temporal && (dst.before_line() == 0 || args.columns >= 512);
        const std::int64_t head = streams ? dst.before_line() : 0;
        for (std::int64_t at = 0, count = 0; at < args.columns; at += count) {
            count = smaller(group_lanes, (at < head ? head : args.columns) - at);
            const bool is_whole = count == group_lanes;
            four_vectors x = is_whole ? src.read(at) : four_vectors::of([&](int part) {
                return src.read_vector(at + part * lanes, count - part * lanes);
            });
            if (!args.terms.are_plain)
                x = step(args.terms.gains, args.terms.lifts, at, x);
            x = step(args.terms.factors, args.terms.offsets, at, x);
            if constexpr (HasPostOps)
                run_post_ops(given, x);
            if (is_whole) [[likely]]
                dst.write(at, x, streams && at >= head);
            else
                for_each_of<4>([&](int part) {
                    if (part * lanes < count)
                        dst.write_vector(at + part * lanes, x.part[part], count - part * lanes);
                });
        }
    }
}

template <bool ByRow>
void apply(const apply_args& args) {
    args.post_op_count > 0 ? apply_to_rows<ByRow, true>(args) : apply_to_rows<ByRow, false>(args);
}

} // namespace

constinit const kernel_table kernels{measure_rows, measure_columns, apply<true>, apply<false>};

} // namespace primlet::cpu::group_norm::PRIMLET_TIER
