// Reduces the rows or the columns of a matrix, for each operator and source type.
#include "cpu/reduction/kernels.hpp"

#include "cpu/reduction/tier/operators.hpp"
#include "cpu/simd/formats.hpp"

namespace primlet::cpu::PRIMLET_TIER {
namespace {

/// No running sum takes more terms than this, which keeps its error within the contract.
constexpr int longest_chain = 16;

/// Independent sums, to hide the latency of an addition.
constexpr int ways = 4;

class row_prefetcher {
public:
    PRIMLET_INLINE explicit row_prefetcher(const reduce_args& args)
        : ahead_(args.in_order ? 0 : args.ahead),
          covered_(args.in_order ? address_of(args.src) & -burst : UINTPTR_MAX) {}

    /// For the `Bytes` that are read next.
    template <std::size_t Bytes>
    PRIMLET_INLINE void reach(const void* next) {
        if (ahead_ != 0)
            prefetch_lines<Bytes>(address_of(next) + ahead_);
        for (; covered_ <= address_of(next); covered_ += burst)
            prefetch_four_streams<burst>(covered_);
    }

private:
    static constexpr std::uintptr_t burst = 4 * cache_line;

    std::int64_t ahead_;
    std::uintptr_t covered_;
};

template <class Op, class Format>
class reducer {
    using real = typename Format::real;
    using stored = typename Format::stored;
    using state = typename Op::state;
    static constexpr int width = lanes_of<real>;
    static constexpr int step = ways * width;

public:
    static constexpr reduce_kernels kernels() {
        return {reduce_rows, reduce_columns, std::int64_t{step} * longest_chain * longest_chain};
    }

private:
    PRIMLET_INLINE static vec<real> places_from(std::int64_t first) {
        return lane_numbers<real>() + static_cast<real>(first);
    }
    PRIMLET_INLINE static vec<real> neutral() { return vec<real>(real{Op::neutral}); }

    /// A row of at least one vector.
    PRIMLET_INLINE static state reduce_row(const stored* row, std::int64_t length, row_prefetcher& prefetcher) {
        const std::int64_t in_steps = length / step * step;
        state total = Op::none();
        std::int64_t column = 0;
        while (column < in_steps) {
            state sums[ways];
            const auto take_step = [&](auto take) {
                prefetcher.reach<step * sizeof(stored)>(row + column);
                PRIMLET_UNROLL
                for (int way = 0; way < ways; ++way, column += width)
                    take(sums[way], load_as_real(Format{}, row + column), places_from(column));
            };
            const std::int64_t end = smaller(in_steps, column + step * longest_chain);
            take_step([](state& sum, vec<real> x, vec<real> place) { sum = Op::start(x, place); });
            while (column < end) // NOLINT(bugprone-infinite-loop): take_step moves on
                take_step([](state& sum, vec<real> x, vec<real> place) { sum = Op::add(sum, x, place); });
            total = Op::combine(total, Op::combine(Op::combine(sums[0], sums[1]), Op::combine(sums[2], sums[3])));
        }
        for (; column < length; column += width) {
            // The last vector ends with the row, and the lanes that it shares with the one before do not count.
            const std::int64_t first = smaller(column, length - width);
            prefetcher.reach<1>(row + first);
            const auto is_new = lane_numbers<real>() >= vec<real>(static_cast<real>(column - first));
            total = Op::add(total, xsimd::select(is_new, load_as_real(Format{}, row + first), neutral()),
                            places_from(first));
        }
        return total;
    }

    [[gnu::flatten]] static void reduce_rows(const reduce_args& given) {
        const reduce_args args = given;
        row_prefetcher prefetcher{args};
        const auto in_row = lane_numbers<real>() < vec<real>(static_cast<real>(args.columns));
        const auto short_row = [&](vec<real> x) {
            return Op::start(xsimd::select(in_row, x, neutral()), lane_numbers<real>());
        };
        for (std::int64_t first = 0; first < args.rows; first += width) {
            const stored* const rows = reinterpret_cast<const stored*>(args.src) + first * args.row_stride;
            const auto fold_and_write = [&](state* totals) {
                const state folded = fold_rows<width>(totals, [](state a, state b) { return Op::combine(a, b); });
                Op::write(folded, static_cast<real*>(args.values), static_cast<real*>(args.places), first);
            };
            state totals[width];
            // Where short rows adjoin, a whole vector runs into the rows that follow, and stays inside the tensor.
            if (args.columns <= width && args.row_stride == args.columns && first + 2 * width <= args.rows) {
                prefetcher.reach<1>(rows);
                PRIMLET_UNROLL
                for (int row = 0; row < width; ++row)
                    totals[row] = short_row(load_as_real(Format{}, rows + row * args.row_stride));
                fold_and_write(totals);
                continue;
            }
#pragma GCC unroll 1
            for (int row = 0; row < width; ++row)
                totals[row] = first + row >= args.rows ? Op::none()
                              : args.columns <= width
                                  ? short_row(load_as_real(Format{}, rows + row * args.row_stride, args.columns))
                                  : reduce_row(rows + row * args.row_stride, args.columns, prefetcher);
            fold_and_write(totals);
        }
    }

    template <int Vectors, class Load>
    PRIMLET_INLINE static void reduce_strip(const reduce_args& args, std::int64_t column, Load load_vector) {
        auto* const values = static_cast<real*>(args.values);
        auto* const places = static_cast<real*>(args.places);
        state sums[Vectors];
        PRIMLET_UNROLL
        for (int vector = 0; vector < Vectors; ++vector)
            sums[vector] = args.rows_before == 0 ? Op::none() : Op::read(values, places, column + vector * width);
        for (std::int64_t row = 0; row < args.rows; ++row) {
            const stored* const from = reinterpret_cast<const stored*>(args.src) + row * args.row_stride + column;
            prefetch_lines<Vectors * width * sizeof(stored)>(address_of(from) + args.ahead);
            const vec<real> place(static_cast<real>(args.rows_before + row));
            PRIMLET_UNROLL
            for (int vector = 0; vector < Vectors; ++vector)
                sums[vector] = Op::add(sums[vector], load_vector(from + vector * width), place);
        }
        PRIMLET_UNROLL
        for (int vector = 0; vector < Vectors; ++vector)
            Op::write(sums[vector], values, places, column + vector * width);
    }

    [[gnu::flatten]] static void reduce_columns(const reduce_args& given) {
        const reduce_args args = given;
        const auto whole = [](const stored* from) { return load_as_real(Format{}, from); };
        std::int64_t column = 0;
        for (; column + step <= args.columns; column += step)
            reduce_strip<ways>(args, column, whole);
        for (; column + width <= args.columns; column += width)
            reduce_strip<1>(args, column, whole);
        if (const std::int64_t rest = args.columns - column; rest > 0) {
            const auto in_row = lane_numbers<real>() < vec<real>(static_cast<real>(rest));
            reduce_strip<1>(args, column, [&](const stored* from) {
                return xsimd::select(in_row, load_as_real(Format{}, from, rest), neutral());
            });
        }
    }
};

template <class Format, class Real = typename Format::real>
constexpr void add_type(reduction_kernels& table, primlet_type type) {
    const auto set = [&]<class Op>(primlet_reduction algorithm, Op /*tag*/) {
        table.by_algorithm[algorithm][type] = reducer<Op, Format>::kernels();
    };
    set(PRIMLET_REDUCE_SUM, value_operator<Real, sum_rule>{});
    set(PRIMLET_REDUCE_MEAN, value_operator<Real, sum_rule>{});
    set(PRIMLET_REDUCE_MAX, value_operator<Real, extreme_rule<true>>{});
    set(PRIMLET_REDUCE_MIN, value_operator<Real, extreme_rule<false>>{});
    set(PRIMLET_REDUCE_PRODUCT, value_operator<Real, product_rule>{});
    set(PRIMLET_REDUCE_L1, value_operator<Real, magnitude_rule>{});
    set(PRIMLET_REDUCE_L2, value_operator<Real, square_rule>{});
    set(PRIMLET_REDUCE_SUM_OF_SQUARES, value_operator<Real, square_rule>{});
    set(PRIMLET_REDUCE_ARGMAX, index_operator<Real, true>{});
    set(PRIMLET_REDUCE_ARGMIN, index_operator<Real, false>{});
}

constexpr reduction_kernels make_kernels() {
    reduction_kernels table{};
    add_type<real_format<float>>(table, PRIMLET_F32);
    add_type<real_format<double>>(table, PRIMLET_F64);
    add_type<f16_format>(table, PRIMLET_F16);
    add_type<bf16_format>(table, PRIMLET_BF16);
    return table;
}

} // namespace

constinit const reduction_kernels reductions = make_kernels();

} // namespace primlet::cpu::PRIMLET_TIER
