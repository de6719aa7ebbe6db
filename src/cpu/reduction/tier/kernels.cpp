// Reduces the rows or the columns of a matrix, for each operator and source type.
#include "cpu/reduction/kernels.hpp"

#include "cpu/reduction/tier/operators.hpp"
#include "cpu/simd/formats.hpp"

namespace primlet::cpu::reduction::PRIMLET_TIER {
namespace {

/// No running sum takes more terms than this, which keeps its error within the contract.
constexpr int longest_chain = 16;

constexpr int streams = reduction_streams;

template <class Op, class Format>
class reducer {
    using real = typename Format::real;
    using stored = typename Format::stored;
    using state = typename Op::state;
    static constexpr int width = lanes_of<real>;

    /// A stream reads two registers' worth in its turn.
    static constexpr int unroll = 2 * lanes_of<stored>;
    static constexpr std::int64_t longest_stream = std::int64_t{unroll} * longest_chain * longest_chain;

public:
    static constexpr reduce_kernels entry() { return {reduce_rows, reduce_columns, streams * longest_stream}; }

private:
    PRIMLET_INLINE static vec<real> neutral() { return vec<real>(real{Op::neutral}); }

    PRIMLET_INLINE static state reduce_unrolled(const stored* from, std::int64_t first) {
        // A shift or a mask takes every other bf16 of a register, which is cheaper than widening them in order.
        constexpr bool alternates = std::is_same_v<Format, bf16_format>;
        state total;
        PRIMLET_UNROLL
        for (int vector = 0; vector < unroll / width; ++vector) {
            const int start = alternates ? vector / 2 * 2 * width + vector % 2 : vector * width;
            const vec<real> position =
                lane_numbers<real>() * real{alternates ? 2 : 1} + static_cast<real>(first + start);
            vec<real> x;
            if constexpr (alternates)
                x = Format::decode_alternate(from + vector / 2 * 2 * width, vector % 2);
            else
                x = load_as_real(Format{}, from + start);
            total = vector == 0 ? Op::start(x, position) : Op::add(total, x, position);
        }
        return total;
    }

    /// Reduces `length` elements of each stream, which is a multiple of `unroll`. The positions of stream i start at i
    /// * `position_stride`.
    template <int Streams = streams>
    PRIMLET_INLINE static void reduce_streams(const stored* const* from, std::int64_t length,
                                              std::int64_t position_stride, std::int64_t prefetch_distance,
                                              state* totals) {
        const auto next = [&](int stream, std::int64_t column) {
            if (prefetch_distance != 0)
                prefetch_lines<unroll * sizeof(stored)>(address_of(from[stream] + column) + prefetch_distance);
            return reduce_unrolled(from[stream] + column, stream * position_stride + column);
        };
        for_each_of<Streams>([&](int stream) { totals[stream] = Op::none(); });
        for (std::int64_t column = 0; column < length;) {
            state sums[Streams];
            for_each_of<Streams>([&](int stream) { sums[stream] = Op::none(); });
            for (const std::int64_t end = smaller(length, column + unroll * longest_chain); column < end;
                 column += unroll)
                for_each_of<Streams>(
                    [&](int stream) { sums[stream] = Op::append(sums[stream], next(stream, column)); });
            for_each_of<Streams>([&](int stream) { totals[stream] = Op::append(totals[stream], sums[stream]); });
        }
    }

    /// Adds the elements from `column` on, of rows of at least one vector.
    template <int Rows>
    PRIMLET_INLINE static void add_rest(const stored* const* rows, std::int64_t column, std::int64_t length,
                                        state* totals) {
        for (; column < length; column += width) {
            // The last vector ends with the row, and the lanes that it shares with the one before do not count.
            const std::int64_t first = smaller(column, length - width);
            const auto is_new = lane_numbers<real>() >= vec<real>(static_cast<real>(column - first));
            for_each_of<Rows>([&](int row) {
                const vec<real> x = xsimd::select(is_new, load_as_real(Format{}, rows[row] + first), neutral());
                totals[row] = Op::add(totals[row], x, lane_numbers<real>() + static_cast<real>(first));
            });
        }
    }

    template <int Count = width>
    PRIMLET_INLINE static void fold_and_write(const row_args& args, state* totals, std::int64_t first) {
        // Starting from none() gives a sum of negative zeros the same sign, however many lanes were masked.
        const state folded =
            Op::append(Op::none(), fold_rows<Count>(totals, [](state a, state b) { return Op::combine(a, b); }));
        Op::write(folded, static_cast<real*>(args.values), static_cast<real*>(args.positions), first);
        prefetch_to_l1(args.destination + first * sizeof(real));
    }

    /// This is fold_and_write out of line, for the paths that can spare a call.
    [[gnu::noinline, gnu::flatten]] static void write_group(const row_args& args, state* totals, std::int64_t count,
                                                            std::int64_t first) {
        for (std::int64_t row = count; row < width; ++row)
            totals[row] = Op::none();
        fold_and_write(args, totals, first);
    }

    PRIMLET_INLINE static const stored* row_of(const reduce_args& args, std::int64_t row) {
        return reinterpret_cast<const stored*>(args.src) + row * args.row_stride;
    }

    /// Prefetches what lies ahead of these adjoining rows.
    PRIMLET_INLINE static void prefetch_rows(const row_args& args, std::int64_t first, int count) {
        for (std::size_t line = 0; line < count * args.columns * sizeof(stored); line += cache_line)
            prefetch_to_l1(address_of(row_of(args, first)) + line + args.prefetch_distance);
    }

    /// Reduces long rows, of which each quarter is a stream.
    [[gnu::flatten]] static void reduce_long_rows(const row_args& args) {
        const std::int64_t quarter = args.columns / streams / unroll * unroll;
        for (std::int64_t first = 0; first < args.rows; first += width) {
            const std::int64_t count = smaller(width, args.rows - first);
            state totals[width];
            for (std::int64_t row = 0; row < count; ++row) {
                const stored* from[streams];
                for_each_of<streams>([&](int stream) { from[stream] = row_of(args, first + row) + stream * quarter; });
                state parts[streams];
                reduce_streams(from, quarter, quarter, args.prefetch_distance, parts);
                state rest = Op::none();
                add_rest<1>(from, streams * quarter, args.columns, &rest);
                totals[row] =
                    Op::append(Op::append(Op::append(parts[0], parts[1]), Op::append(parts[2], parts[3])), rest);
            }
            write_group(args, totals, count, first);
        }
    }

    /// Deals a quarter of the rows to each stream, and calls visit(firsts, count) for up to a vector of rows from each.
    /// The last groups may overlap. A short group comes first, so that the next overwrites its spare lanes.
    PRIMLET_INLINE static void for_each_group(const row_args& args, auto visit) {
        const std::int64_t rows = args.rows;
        const std::int64_t quarter = (rows + streams - 1) / streams;
        for (std::int64_t done = 0, count = (quarter - 1) % width + 1; done < quarter; done += count, count = width) {
            std::int64_t firsts[streams];
            const std::int64_t apart = args.in_order ? count : quarter;
            const std::int64_t first = args.in_order ? streams * done : done;
            const std::int64_t last = args.in_order ? rows - count : rows - quarter + done;
            for_each_of<streams>([&](int stream) { firsts[stream] = smaller(first + stream * apart, last); });
            visit(firsts, count);
        }
    }

    [[gnu::flatten]] static void reduce_medium_rows(const row_args& given) {
        const row_args args = given;
        const std::int64_t unrolled = args.columns / unroll * unroll;
        const bool is_one_group = args.rows <= width; // Folding a group takes as long for one row as for all.
        for_each_group(args, [&](const std::int64_t* firsts, std::int64_t count) {
            state totals[streams * width];
            for (std::int64_t row = 0; row < count; ++row) {
                const stored* from[streams];
                for_each_of<streams>([&](int stream) { from[stream] = row_of(args, firsts[stream] + row); });
                if (args.in_order)
                    prefetch_rows(args, firsts[0] + streams * row, streams);
                state sums[streams];
                reduce_streams(from, unrolled, 0, args.in_order ? 0 : args.prefetch_distance, sums);
                add_rest<streams>(from, unrolled, args.columns, sums);
                for_each_of<streams>(
                    [&](int stream) { totals[(is_one_group ? firsts[stream] : stream * width) + row] = sums[stream]; });
            }
            if (is_one_group)
                return write_group(given, totals, args.rows, 0);
            for (int stream = 0; stream < streams; ++stream)
                write_group(given, totals + stream * width, count, firsts[stream]);
        });
    }

    /// Reduces a lone row to the same bits, without repeating it in every stream.
    [[gnu::flatten]] static void reduce_medium_row(const row_args& args) {
        const stored* const from = row_of(args, 0);
        const std::int64_t unrolled = args.columns / unroll * unroll;
        state totals[width];
        reduce_streams<1>(&from, unrolled, 0, args.prefetch_distance, totals);
        add_rest<1>(&from, unrolled, args.columns, totals);
        for_each_of<width - 1>([&](int row) { totals[row + 1] = Op::none(); });
        fold_and_write(args, totals, 0);
    }

    /// Reduces as many rows as a vector has lanes. They adjoin and are followed by more, so a load may overrun into the
    /// next rows. With `Pairs` they fill at most half a vector, and two share one.
    template <bool Pairs>
    PRIMLET_INLINE static void reduce_adjoining_rows(const row_args& args, std::int64_t first) {
        constexpr int count = Pairs ? width / 2 : width;
        const vec<real> second(real{count});
        const vec<real> position =
            xsimd::select(lane_numbers<real>() < second, lane_numbers<real>(), lane_numbers<real>() - second);
        const auto in_row = position < vec<real>(static_cast<real>(args.columns));
        if (args.prefetch_distance != 0)
            prefetch_rows(args, first, width);
        state totals[count];
        for_each_of<count>([&](int row) {
            const auto bits_of = [&](int index) { return load_raw<raw<stored, count>>(row_of(args, first + index)); };
            vec<real> x;
            if constexpr (Pairs)
                x = Format{}.decode(join(bits_of(row), bits_of(row + count)));
            else
                x = Format{}.decode(bits_of(row));
            totals[row] = Op::start(xsimd::select(in_row, x, neutral()), position);
        });
        fold_and_write<count>(args, totals, first);
    }

    /// Reduces rows of at most one vector.
    [[gnu::flatten]] static void reduce_short_rows(const row_args& given) {
        const row_args args = given;
        const auto in_row = lane_numbers<real>() < vec<real>(static_cast<real>(args.columns));
        for_each_group(args, [&](const std::int64_t* firsts, std::int64_t count) {
#pragma GCC unroll 1
            for (int stream = 0; stream < streams; ++stream) {
                const std::int64_t first = firsts[stream];
                if (args.row_stride == args.columns && first + 2 * width <= args.rows) {
                    if (width >= 8 && 2 * args.columns <= width)
                        reduce_adjoining_rows<(width >= 8)>(args, first);
                    else
                        reduce_adjoining_rows<false>(args, first);
                    continue;
                }
                state totals[width];
                for (std::int64_t row = 0; row < count; ++row) {
                    const vec<real> x = load_as_real(Format{}, row_of(args, first + row), args.columns);
                    totals[row] = Op::start(xsimd::select(in_row, x, neutral()), lane_numbers<real>());
                }
                write_group(given, totals, count, first);
            }
        });
    }

    static void reduce_rows(const row_args& args) {
        if (args.columns <= width)
            reduce_short_rows(args);
        else if (args.columns <= longest_stream)
            args.rows == 1 ? reduce_medium_row(args) : reduce_medium_rows(args);
        else
            reduce_long_rows(args);
    }

    template <int Vectors, bool AllStreams = false>
    PRIMLET_INLINE static void add_columns(const column_args& args, std::int64_t row, std::int64_t column,
                                           auto load_vector) {
        const stored* from = row_of(args, row) + column;
        state parts[Vectors];
        for_each_of<Vectors>([&](int vector) { parts[vector] = Op::none(); });
        const auto add_stream = [&](int stream) {
            if (args.prefetch_distance != 0)
                prefetch_lines<Vectors * width * sizeof(stored)>(address_of(from) + args.prefetch_distance);
            const vec<real> position(static_cast<real>(args.first_position + stream * args.stream_positions + row));
            for_each_of<Vectors>([&](int vector) {
                parts[vector] = Op::add(parts[vector], load_vector(from + vector * width), position);
            });
            from += args.stream_stride;
        };
        if constexpr (AllStreams)
            for_each_of<streams>(add_stream);
        else
            for (int stream = 0; stream < args.streams; ++stream)
                add_stream(stream);
        auto* const values = static_cast<real*>(args.values);
        auto* const positions = static_cast<real*>(args.positions);
        if (args.continues || row > 0)
            for_each_of<Vectors>([&](int vector) {
                parts[vector] = Op::combine(Op::read(values, positions, column + vector * width), parts[vector]);
            });
        for_each_of<Vectors>([&](int vector) { Op::write(parts[vector], values, positions, column + vector * width); });
    }

    [[gnu::flatten]] static void reduce_columns(const column_args& given) {
        for (column_args args = given; args.batch > 0; --args.batch) {
            reduce_matrix(args);
            args.src += args.batch_stride * std::int64_t{sizeof(stored)};
            args.values = static_cast<real*>(args.values) + args.columns;
            args.positions = static_cast<real*>(args.positions) + (args.positions != nullptr ? args.columns : 0);
        }
    }

    PRIMLET_INLINE static void reduce_matrix(const column_args& args) {
        constexpr int block_columns = 4 * width;
        const std::int64_t rest = args.columns % width;
        const auto in_row = lane_numbers<real>() < vec<real>(static_cast<real>(rest));
        const auto whole = [](const stored* from) { return load_as_real(Format{}, from); };
        for (std::int64_t row = 0; row < args.rows; ++row) {
            std::int64_t column = 0;
            if (args.streams == streams)
                for (; column + block_columns <= args.columns; column += block_columns)
                    add_columns<4, true>(args, row, column, whole);
            for (; column + block_columns <= args.columns; column += block_columns)
                add_columns<4>(args, row, column, whole);
            for (; column + width <= args.columns; column += width)
                add_columns<1>(args, row, column, whole);
            // Without masks, a whole load is cheaper.
            if (rest > 0 && !has_masks && args.matrices_adjoin && args.batch > 1)
                add_columns<1>(args, row, column,
                               [&](const stored* from) { return xsimd::select(in_row, whole(from), neutral()); });
            else if (rest > 0)
                add_columns<1>(args, row, column, [&](const stored* from) {
                    return xsimd::select(in_row, load_as_real(Format{}, from, rest), neutral());
                });
        }
    }
};

template <class Format, class Real = typename Format::real>
constexpr void add_type(kernel_table& table, primlet_type type) {
    const auto set = [&]<class Op>(primlet_reduction algorithm, Op /*tag*/) {
        table.by_algorithm[algorithm][type] = reducer<Op, Format>::entry();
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
    table.products_with_exponents[type] = reducer<exponent_operator<Real>, Format>::entry();
}

constexpr kernel_table make_kernels() {
    kernel_table table{};
    add_type<real_format<float>>(table, PRIMLET_F32);
    add_type<real_format<double>>(table, PRIMLET_F64);
    add_type<f16_format>(table, PRIMLET_F16);
    add_type<bf16_format>(table, PRIMLET_BF16);
    return table;
}

} // namespace

constinit const kernel_table kernels = make_kernels();

} // namespace primlet::cpu::reduction::PRIMLET_TIER
