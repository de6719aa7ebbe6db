#include "cpu/norm/kernels.hpp"

#include "cpu/norm/tier/measure.hpp"
#include "cpu/norm/tier/rms_rows.hpp"

namespace primlet::cpu::PRIMLET_TIER {
namespace {

using namespace norm;

PRIMLET_INLINE auto are_trusted(vfloat factor) {
    return (factor > vfloat(0.0F)) & (factor <= vfloat(largest_trusted_factor));
}

/// Whether the first `count` lanes all are.
PRIMLET_INLINE bool all_trusted(vfloat factors, std::int64_t count) {
    return xsimd::all(are_trusted(factors) | (lane_numbers<float>() >= vfloat(static_cast<float>(count))));
}

/// Returns result(x, at, left), for the vector of one row that starts at `at` and has `left` elements.
template <bool Centres, bool Shifts>
PRIMLET_INLINE auto results_of(const norm_args& args, const batch_terms& terms, std::int64_t row) {
    return [scales = args.scale, shifts = args.shift, pivot = vfloat(terms.pivots[row]),
            factor = vfloat(terms.factors[row]),
            offset = vfloat(terms.offsets[row])](vfloat x, std::int64_t at, std::int64_t left) {
        const vfloat y = Centres ? mul_add(x - pivot, factor, offset) : x * factor;
        const vfloat scale = load_up_to(scales + at, left);
        return Shifts ? mul_add(y, scale, load_up_to(shifts + at, left)) : y * scale;
    };
}

template <bool InF32, bool Centres, bool Shifts, bool Streams>
[[gnu::noinline, gnu::flatten]] void apply(const norm_args& given, std::int64_t first, std::int64_t count,
                                           const batch_terms& terms, batch_sums* next) {
    const norm_args args = given;
    for (std::int64_t row = 0; row < count; ++row) {
        if (next != nullptr && row < next->count)
            next->add_row<InF32, Centres>(args, row);
        const float_row<InF32> src{args.src, first + row};
        const float_row<InF32> dst{args.dst, first + row};
        const auto result = results_of<Centres, Shifts>(args, terms, row);
        const auto write_vector = [&](std::int64_t at, std::int64_t left) {
            dst.write_vector(at, result(src.read_vector(at, left), at, left), left);
        };
        const auto write = [&](std::int64_t at, std::int64_t end, bool streams) {
            for (; at + group_lanes <= end; at += group_lanes) {
                if (Streams && args.src_is_one_stream)
                    src.prefetch_as_streams(at + args.batch_rows * args.columns);
                else if (Streams || args.prefetches)
                    src.prefetch(at, (next != nullptr ? 2 : 1) * args.batch_rows * args.src.stride);
                const four_vectors x = src.read(at);
                dst.write(at,
                          four_vectors::of([&](int part) { return result(x.part[part], at + part * lanes, lanes); }),
                          streams);
            }
            if (InF32 && streams) // The whole lines after the last group.
                for (const std::int64_t last = end - (end - at) % (cache_line / 4); at < last; at += lanes)
                    dst.stream_floats(at, result(src.read_vector(at, lanes), at, lanes));
            for (; at + lanes <= end; at += lanes)
                write_vector(at, lanes);
            if (Streams && at < end)
                write_vector(at, end - at);
        };
        if constexpr (Streams) {
            const std::int64_t head = smaller(dst.before_line(), args.columns);
            write(0, head, false);
            write(head, args.columns, true);
        } else {
            // A store across two lines is slow, so only the first and the last vector are out of step. They overlap
            // the others, and in place must be read before those are written. Under two groups, that costs more than it
            // saves.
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

/// Rows of a few whole groups, whose stores are in step with the lines. Looking for edges would take longer than they
/// do.
template <bool InF32, bool Centres, bool Shifts>
[[gnu::noinline, gnu::flatten]] void apply_to_whole_groups(const norm_args& given, std::int64_t first,
                                                           std::int64_t count, const batch_terms& terms,
                                                           batch_sums* next) {
    const norm_args args = given;
    const std::int64_t columns = args.columns & -group_lanes; // The same, but the compiler then drops the tails.
    const std::int64_t to_measure = next != nullptr ? next->count : 0;
    const std::int64_t ahead = args.prefetches ? 2 * args.batch_rows * args.src.stride : 0;
    for (std::int64_t row = 0; row < count; ++row) {
        const float_row<InF32> src{args.src, first + row};
        const float_row<InF32> dst{args.dst, first + row};
        if (const std::int64_t later = first + count + row; row < to_measure)
            next->keep<Centres>(row, sums_of_block<Centres, false>(float_row<InF32>{args.src, later}, 0, columns, 0,
                                                                   fetch_distance(args, later)));
        const auto result = results_of<Centres, Shifts>(args, terms, row);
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
                                                         const batch_terms& terms, batch_sums* /*next*/) {
    const norm_args args = given;
    with_vectors_in(args.columns, [&](auto vectors) {
        const std::int64_t width = vectors == 1 ? args.columns : lanes;
        for (std::int64_t row = 0; row < count; ++row) {
            const auto result = results_of<Centres, Shifts>(args, terms, row);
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
    return args.streams              ? apply<InF32, Centres, Shifts, true>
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

/// Writes a batch that has suspect rows, one row at a time.
template <class Write>
[[gnu::cold]] void write_apart(const norm_args& args, Write write, std::int64_t first, std::int64_t count,
                               const batch_terms& terms) {
    for (std::int64_t row = 0; row < count; ++row)
        if (is_trusted(terms.factors[row]))
            write(args, first + row, 1, {{terms.pivots[row]}, {terms.factors[row]}, {terms.offsets[row]}}, nullptr);
        else
            args.suspects.redo(args.suspects.context, first + row);
}

template <bool InF32, bool Centres>
void normalise_batches(const norm_args& args) {
    const auto write = choose_apply<InF32, Centres>(args);
    const std::int64_t ahead = args.columns <= longest_overlapped_row ? args.batch_rows : 0;
    // In the shortest rows, it matters more that a whole batch is written while the next one's roots are taken.
    const bool interleaves = ahead > 0 && args.columns >= long_row;
    const auto rows_from = [&](std::int64_t first) { return smaller(args.batch_rows, args.rows - first); };
    batch_sums sums;
    batch_terms terms[2];
    for (std::int64_t first = -ahead, turn = 0; first < args.rows; first += args.batch_rows, turn = 1 - turn) {
        sums.first = first + ahead;
        sums.count = rows_from(sums.first);
        const batch_terms& written = terms[ahead > 0 ? 1 - turn : turn];
        const auto has_suspects = [&] { return !all_trusted(load(written.factors), rows_from(first)); };
        const bool sums_while_writing = interleaves && first >= 0 && !has_suspects();
        if (sums.count > 0 && !sums_while_writing) {
            sum_batch<InF32, Centres>(args, sums);
            conclude<Centres>(args, sums, terms[turn]);
        }
        if (sums_while_writing || (first >= 0 && !has_suspects()))
            write(args, first, rows_from(first), written, sums_while_writing ? &sums : nullptr);
        else if (first >= 0)
            write_apart(args, write, first, rows_from(first), written);
        if (sums.count > 0 && sums_while_writing)
            conclude<Centres>(args, sums, terms[turn]);
    }
}

/// It stops at a suspect row and returns its number, since a call within the loop would cost it registers.
template <bool Fetches>
[[gnu::noinline, gnu::flatten]] std::int64_t write_trusted_rows(const norm_args& args, std::int64_t row) {
    const rms_rows rows{args};
    for (const std::int64_t count = args.rows; row < count; ++row) {
        const float factor = rows.factor_of(row);
        if (!is_trusted(factor)) [[unlikely]]
            break;
        rows.write<Fetches>(row, factor);
    }
    return row;
}

void normalise_row_by_row(const norm_args& args) {
    const auto write = args.prefetches ? write_trusted_rows<true> : write_trusted_rows<false>;
    for (std::int64_t row = write(args, 0); row < args.rows; row = write(args, row + 1))
        args.suspects.redo(args.suspects.context, row);
}

/// A few rows at a time, so that reads and writes still overlap.
[[gnu::flatten]] void stream_rms_rows(const norm_args& args) {
    const rms_rows rows{args};
    batch_terms terms{};
    const std::int64_t batch = smaller(256 / args.columns + 1, lanes);
    for (std::int64_t first = 0; first < args.rows; first += batch) {
        const std::int64_t count = smaller(batch, args.rows - first);
        bool has_suspects = false;
        for (std::int64_t row = 0; row < count; ++row)
            has_suspects |= !is_trusted(terms.factors[row] = rows.factor_of(first + row));
        if (has_suspects)
            write_apart(args, apply<true, false, false, true>, first, count, terms);
        else
            apply<true, false, false, true>(args, first, count, terms, nullptr);
    }
}

void normalise_rows(const norm_args& args) {
    with_kind(args, [&](auto in_f32, auto centres) {
        if (!in_f32 || centres || !rms_rows::suits(args))
            normalise_batches<in_f32, centres>(args);
        else if (args.streams)
            stream_rms_rows(args);
        else
            normalise_row_by_row(args);
    });
}

[[gnu::flatten]] void measure_piece(const norm_args& args, const row_terms* terms, float* sums,
                                    std::int64_t sums_stride) {
    for (std::int64_t row = 0; row < args.rows; ++row) {
        float* to = sums + row * sums_stride;
        for (std::int64_t at = 0; at < args.columns; at += block_columns, to += 2 * lanes) {
            const row_sums own = sums_of_block<true, true>(
                float_row<false>{args.src, row}, at, smaller(at + block_columns, args.columns), terms[row].pivot, 0);
            store(to, own.values);
            store(to + lanes, own.squares);
        }
    }
}

[[gnu::flatten]] bool conclude_row(const norm_args& args, const float* sums, bool may_move, row_terms& terms) {
    sum_of_blocks all;
    for (std::int64_t at = 0; at < args.columns; at += block_columns, sums += 2 * lanes)
        all.add({load(sums), load(sums + lanes)});
    batch_sums alone;
    alone.keep<true>(0, all.total);
    const moments found{alone, args.columns, args.centres};
    const float move = xsimd::select(found.is_sound(), vfloat(0.0F), found.mean).get(0);
    if (may_move && move != 0) {
        terms.pivot += move;
        return false;
    }
    terms.factor = found.factor(args.epsilon).get(0);
    terms.offset = -found.mean.get(0) * terms.factor;
    return true;
}

void apply_to_piece(const norm_args& args, const row_terms* terms) {
    with_kind(args, [&](auto in_f32, auto centres) {
        const auto write = choose_apply<in_f32, centres>(args);
        for (std::int64_t row = 0; row < args.rows; ++row)
            if (is_trusted(terms[row].factor))
                write(args, row, 1, {{terms[row].pivot}, {terms[row].factor}, {terms[row].offset}}, nullptr);
            else
                args.suspects.redo(args.suspects.context, row);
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
                args.suspects.redo(args.suspects.context, first + row);
    }
}

} // namespace

constinit const norm_kernels norms{lanes,         least_columns, normalise_rows, normalise_narrow,
                                   block_columns, measure_piece, conclude_row,   apply_to_piece};

} // namespace primlet::cpu::PRIMLET_TIER
