#include "cpu/norm/kernels.hpp"

#include "cpu/norm/tier/measure.hpp"
#include "cpu/norm/tier/rms_rows.hpp"

namespace primlet::cpu::norm::PRIMLET_TIER {
namespace {

PRIMLET_INLINE auto are_trusted(vfloat factor) {
    return (factor > vfloat(0.0F)) & (factor <= vfloat(largest_trusted_factor));
}

/// Whether the factors in the first `count` lanes are all trusted.
PRIMLET_INLINE bool all_trusted(vfloat factors, std::int64_t count) {
    return xsimd::all(are_trusted(factors) | (lane_numbers<float>() >= vfloat(static_cast<float>(count))));
}

/// Returns result(x, at, left), for the vector of one row that starts at `at` and has `left` elements.
template <bool Centres, bool Shifts>
PRIMLET_INLINE auto results_of(const norm_args& args, const batch_coefficients& coefficients, std::int64_t row) {
    return [scales = args.scale, shifts = args.shift, pivot = vfloat(coefficients.pivots[row]),
            factor = vfloat(coefficients.factors[row]),
            offset = vfloat(coefficients.offsets[row])](vfloat x, std::int64_t at, std::int64_t left) {
        const vfloat y = Centres ? mul_add(x - pivot, factor, offset) : x * factor;
        const vfloat scale = load_up_to(scales + at, left);
        return Shifts ? mul_add(y, scale, load_up_to(shifts + at, left)) : y * scale;
    };
}

template <bool InF32, bool Centres, bool Shifts, bool NonTemporal>
[[gnu::noinline, gnu::flatten]] void apply(const norm_args& given, std::int64_t first, std::int64_t count,
                                           const batch_coefficients& coefficients, batch_sums* next) {
    const norm_args args = given;
    for (std::int64_t row = 0; row < count; ++row) {
        if (next != nullptr && row < next->count)
            next->add_row<InF32, Centres>(args, row);
        const float_row<InF32> src{args.src, first + row};
        const float_row<InF32> dst{args.dst, first + row};
        const auto result = results_of<Centres, Shifts>(args, coefficients, row);
        const auto write_vector = [&](std::int64_t at, std::int64_t left) {
            dst.write_vector(at, result(src.read_vector(at, left), at, left), left);
        };
        const auto write = [&](std::int64_t at, std::int64_t end, bool non_temporal) {
            for (; at + group_lanes <= end; at += group_lanes) {
                if (NonTemporal && args.prefetches_four_streams)
                    src.prefetch_as_streams(at + args.batch_rows * args.columns);
                else if (NonTemporal || args.prefetches)
                    src.prefetch(at, (next != nullptr ? 2 : 1) * args.batch_rows * args.src.stride);
                const four_vectors x = src.read(at);
                dst.write(at,
                          four_vectors::of([&](int part) { return result(x.part[part], at + part * lanes, lanes); }),
                          non_temporal);
            }
            if (InF32 && non_temporal) // The whole lines after the last four vectors are streamed too.
                for (const std::int64_t last = end - (end - at) % (cache_line / 4); at < last; at += lanes)
                    dst.stream_floats(at, result(src.read_vector(at, lanes), at, lanes));
            for (; at + lanes <= end; at += lanes)
                write_vector(at, lanes);
            if (NonTemporal && at < end)
                write_vector(at, end - at);
        };
        if constexpr (NonTemporal) {
            const std::int64_t head = smaller(dst.before_line(), args.columns);
            write(0, head, false);
            write(head, args.columns, true);
        } else {
            // A store across two lines is slow, so only the first and the last vector are unaligned. They overlap the
            // others, and in place must be read before those are written. Under eight vectors, aligning costs more than
            // it saves.
            const std::int64_t head = args.columns < 2 * group_lanes ? 0 : dst.before_line() & (lanes - 1);
            const std::int64_t last = args.columns - lanes;
            const vfloat opening = result(src.read_vector(0, lanes), 0, lanes);
            const vfloat ending = result(src.read_vector(last, lanes), last, lanes);
            write(head, args.columns, false);
            if (head > 0)
                dst.write_vector(0, opening, lanes);
            if ((args.columns - head) % lanes != 0)
                dst.write_vector(last, ending, lanes);
        }
    }
}

/// Writes short aligned rows that are a multiple of four vectors. Looking for their edges would cost them a seventh of
/// their speed.
template <bool InF32, bool Centres, bool Shifts>
[[gnu::noinline, gnu::flatten]] void apply_to_whole_groups(const norm_args& given, std::int64_t first,
                                                           std::int64_t count, const batch_coefficients& coefficients,
                                                           batch_sums* next) {
    const norm_args args = given;
    // This changes nothing, but lets the compiler drop the tails.
    const std::int64_t columns = args.columns & -group_lanes;
    const std::int64_t to_measure = next != nullptr ? next->count : 0;
    const std::int64_t ahead = args.prefetches ? 2 * args.batch_rows * args.src.stride : 0;
    for (std::int64_t row = 0; row < count; ++row) {
        const float_row<InF32> src{args.src, first + row};
        const float_row<InF32> dst{args.dst, first + row};
        if (const std::int64_t later = first + count + row; row < to_measure)
            next->keep<Centres>(row, sums_of_block<Centres, false>(float_row<InF32>{args.src, later}, 0, columns, 0,
                                                                   prefetch_distance(args, later)));
        const auto result = results_of<Centres, Shifts>(args, coefficients, row);
        for (std::int64_t at = 0; at < columns; at += group_lanes) {
            if (ahead != 0)
                src.prefetch(at, ahead);
            const four_vectors x = src.read(at);
            dst.write(at, four_vectors::of([&](int part) { return result(x.part[part], at + part * lanes, lanes); }),
                      false);
        }
    }
}

template <bool InF32, bool Centres, bool Shifts>
[[gnu::noinline, gnu::flatten]] void apply_to_short_rows(const norm_args& given, std::int64_t first, std::int64_t count,
                                                         const batch_coefficients& coefficients, batch_sums* /*next*/) {
    const norm_args args = given;
    with_vectors_in(args.columns, [&](auto vectors) {
        const std::int64_t width = vectors == 1 ? args.columns : lanes;
        for (std::int64_t row = 0; row < count; ++row) {
            const auto result = results_of<Centres, Shifts>(args, coefficients, row);
            vfloat results[vectors];
            for_each_of<vectors>([&](int vector) {
                const std::int64_t at = start_of<vectors>(vector, args.columns);
                results[vector] = result(float_row<InF32>{args.src, first + row}.read_vector(at, width), at, width);
            });
            for_each_of<vectors>([&](int vector) {
                float_row<InF32>{args.dst, first + row}.write_vector(start_of<vectors>(vector, args.columns),
                                                                     results[vector], width);
            });
        }
    });
}

template <bool InF32, bool Centres, bool Shifts>
auto choose_apply(const norm_args& args) {
    const bool has_no_edges = args.columns % group_lanes == 0 && args.columns <= longest_overlapped_row &&
                              (address_of(args.dst.data) | args.dst.stride) % vector_bytes == 0;
    return args.non_temporal         ? apply<InF32, Centres, Shifts, true>
           : args.columns < long_row ? apply_to_short_rows<InF32, Centres, Shifts>
           : has_no_edges            ? apply_to_whole_groups<InF32, Centres, Shifts>
                                     : apply<InF32, Centres, Shifts, false>;
}

template <bool InF32, bool Centres>
auto choose_apply(const norm_args& args) {
    return args.shift != nullptr ? choose_apply<InF32, Centres, true>(args) : choose_apply<InF32, Centres, false>(args);
}

/// Calls visit(in_f32, centres), with both as constants.
template <class Visit>
void with_kind(const norm_args& args, Visit visit) {
    const auto with_type = [&](auto in_f32) {
        args.centres ? visit(in_f32, std::true_type{}) : visit(in_f32, std::false_type{});
    };
    const bool is_f32 = args.src.type == PRIMLET_F32 && args.dst.type == PRIMLET_F32;
    is_f32 ? with_type(std::true_type{}) : with_type(std::false_type{});
}

/// Writes a batch in which some rows need the fallback, one row at a time.
template <class Write>
[[gnu::cold]] void write_with_fallback(const norm_args& args, Write write, std::int64_t first, std::int64_t count,
                                       const batch_coefficients& coefficients) {
    for (std::int64_t row = 0; row < count; ++row)
        if (is_trusted(coefficients.factors[row]))
            write(args, first + row, 1,
                  {{coefficients.pivots[row]}, {coefficients.factors[row]}, {coefficients.offsets[row]}}, nullptr);
        else
            args.fallback.redo(args.fallback.context, first + row);
}

template <bool InF32, bool Centres>
void normalise_batches(const norm_args& args) {
    const auto write = choose_apply<InF32, Centres>(args);
    const std::int64_t ahead = args.columns <= longest_overlapped_row ? args.batch_rows : 0;
    // In the shortest rows, it matters more that a whole batch is written while the next one's roots are taken.
    const bool interleaves = ahead > 0 && args.columns >= long_row;
    const auto rows_from = [&](std::int64_t first) { return smaller(args.batch_rows, args.rows - first); };
    batch_sums sums;
    batch_coefficients coefficients[2];
    for (std::int64_t first = -ahead, turn = 0; first < args.rows; first += args.batch_rows, turn = 1 - turn) {
        sums.first = first + ahead;
        sums.count = rows_from(sums.first);
        const batch_coefficients& written = coefficients[ahead > 0 ? 1 - turn : turn];
        const auto needs_fallback = [&] { return !all_trusted(load(written.factors), rows_from(first)); };
        const bool sums_while_writing = interleaves && first >= 0 && !needs_fallback();
        if (sums.count > 0 && !sums_while_writing) {
            sum_batch<InF32, Centres>(args, sums);
            finalise<Centres>(args, sums, coefficients[turn]);
        }
        if (sums_while_writing || (first >= 0 && !needs_fallback()))
            write(args, first, rows_from(first), written, sums_while_writing ? &sums : nullptr);
        else if (first >= 0)
            write_with_fallback(args, write, first, rows_from(first), written);
        if (sums.count > 0 && sums_while_writing)
            finalise<Centres>(args, sums, coefficients[turn]);
    }
}

/// Stops at a row that needs the fallback and returns its number, since a call within the loop would cost it registers.
template <bool Prefetches>
[[gnu::noinline, gnu::flatten]] std::int64_t write_trusted_rows(const norm_args& args, std::int64_t row) {
    const rms_rows rows{args};
    for (const std::int64_t count = args.rows; row < count; ++row) {
        const float factor = rows.factor_of(row);
        if (!is_trusted(factor)) [[unlikely]]
            break;
        rows.write<Prefetches>(row, factor);
    }
    return row;
}

void normalise_row_by_row(const norm_args& args) {
    const auto write = args.prefetches ? write_trusted_rows<true> : write_trusted_rows<false>;
    for (std::int64_t row = write(args, 0); row < args.rows; row = write(args, row + 1))
        args.fallback.redo(args.fallback.context, row);
}

/// With non-temporal stores, rms_rows takes a few rows at a time, so that loads and stores still overlap.
[[gnu::flatten]] void stream_rms_rows(const norm_args& args) {
    const rms_rows rows{args};
    batch_coefficients coefficients{};
    const std::int64_t batch = smaller(256 / args.columns + 1, lanes);
    for (std::int64_t first = 0; first < args.rows; first += batch) {
        const std::int64_t count = smaller(batch, args.rows - first);
        bool needs_fallback = false;
        for (std::int64_t row = 0; row < count; ++row)
            needs_fallback |= !is_trusted(coefficients.factors[row] = rows.factor_of(first + row));
        if (needs_fallback)
            write_with_fallback(args, apply<true, false, false, true>, first, count, coefficients);
        else
            apply<true, false, false, true>(args, first, count, coefficients, nullptr);
    }
}

void normalise_rows(const norm_args& args) {
    with_kind(args, [&](auto in_f32, auto centres) {
        if (!in_f32 || centres || !rms_rows::suits(args))
            normalise_batches<in_f32, centres>(args);
        else if (args.non_temporal)
            stream_rms_rows(args);
        else
            normalise_row_by_row(args);
    });
}

[[gnu::flatten]] void measure_piece(const norm_args& args, const row_coefficients* coefficients, float* sums,
                                    std::int64_t sums_stride) {
    for (std::int64_t row = 0; row < args.rows; ++row) {
        float* to = sums + row * sums_stride;
        for (std::int64_t at = 0; at < args.columns; at += block_columns, to += 2 * lanes) {
            const row_sums own =
                sums_of_block<true, true>(float_row<false>{args.src, row}, at,
                                          smaller(at + block_columns, args.columns), coefficients[row].pivot, 0);
            store(to, own.values);
            store(to + lanes, own.squares);
        }
    }
}

[[gnu::flatten]] bool finalise_row(const norm_args& args, const float* sums, bool may_move,
                                   row_coefficients& coefficients) {
    sum_of_blocks all;
    for (std::int64_t at = 0; at < args.columns; at += block_columns, sums += 2 * lanes)
        all.add({load(sums), load(sums + lanes)});
    batch_sums alone;
    alone.keep<true>(0, all.total);
    const moments found{alone, args.columns, args.centres};
    const float move = xsimd::select(found.is_accurate(), vfloat(0.0F), found.mean).get(0);
    if (may_move && move != 0) {
        coefficients.pivot += move;
        return false;
    }
    coefficients.factor = found.factor(args.epsilon).get(0);
    coefficients.offset = -found.mean.get(0) * coefficients.factor;
    return true;
}

void apply_to_piece(const norm_args& args, const row_coefficients* coefficients) {
    with_kind(args, [&](auto in_f32, auto centres) {
        const auto write = choose_apply<in_f32, centres>(args);
        for (std::int64_t row = 0; row < args.rows; ++row)
            if (is_trusted(coefficients[row].factor))
                write(args, row, 1, {{coefficients[row].pivot}, {coefficients[row].factor}, {coefficients[row].offset}},
                      nullptr);
            else
                args.fallback.redo(args.fallback.context, row);
    });
}

[[gnu::flatten]] void normalise_narrow(const norm_args& given) {
    const norm_args args = given;
    const vfloat zero(0.0F);
    const float share = 1 / static_cast<float>(args.columns);
    for (std::int64_t first = 0; first < args.rows; first += lanes) {
        const auto at = [&](const float_rows& transposed, std::int64_t column) {
            return reinterpret_cast<float*>(transposed.data + column * transposed.stride) + first;
        };
        const auto mean_of = [&](auto term) {
            vfloat sums[2]{zero, args.columns % 2 != 0 ? term(load(at(args.src, args.columns - 1))) : zero};
            for (std::int64_t column = 0; column + 1 < args.columns; column += 2)
                for_each_of<2>([&](int part) { sums[part] += term(load(at(args.src, column + part))); });
            return (sums[0] + sums[1]) * share;
        };
        // The second mean makes the pivot of a constant row exact, and the third is what the pivot had no bits for.
        vfloat pivot = zero;
        vfloat rest = zero;
        for (int pass = 0; args.centres && pass < 3; ++pass) {
            pivot += rest;
            rest = mean_of([&](vfloat x) { return x - pivot; });
        }
        const auto centred = [&](vfloat x) { return (x - pivot) - rest; };
        const vfloat variance = mean_of([&](vfloat x) { return centred(x) * centred(x); });
        const vfloat factor = vfloat(1.0F) / square_root(variance + args.epsilon);
        const auto write = [&](auto choose) {
            for (std::int64_t column = 0; column < args.columns; ++column) {
                const vfloat x = load(at(args.src, column));
                const vfloat y = centred(x) * factor;
                const vfloat scale(args.scale[column]);
                store(at(args.dst, column),
                      choose(args.shift != nullptr ? mul_add(y, scale, vfloat(args.shift[column])) : y * scale, x));
            }
        };
        const std::int64_t count = smaller(lanes, args.rows - first);
        if (all_trusted(factor, count)) [[likely]] {
            write([](vfloat result, vfloat /*x*/) { return result; });
            continue;
        }
        write([&](vfloat result, vfloat x) { return xsimd::select(are_trusted(factor), result, x); });
        float factors[lanes];
        store(factors, factor);
        for (std::int64_t row = 0; row < count; ++row)
            if (!is_trusted(factors[row]))
                args.fallback.redo(args.fallback.context, first + row);
    }
}

} // namespace

constinit const kernel_table kernels{lanes,         least_columns, normalise_rows, normalise_narrow,
                                     block_columns, measure_piece, finalise_row,   apply_to_piece};

} // namespace primlet::cpu::norm::PRIMLET_TIER
