#include "cpu/norm/kernels.hpp"

#include "cpu/simd/rows.hpp"

namespace primlet::cpu::PRIMLET_TIER {
namespace {

/// Of x - pivot, still spread over the lanes.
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

/// Unless `ahead` is 0, it fetches what lies so many bytes beyond the row.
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

template <bool Centres, bool HasPivot, class Row>
PRIMLET_INLINE row_sums sums_of(Row row, std::int64_t count, float pivot, std::int64_t ahead = 0) {
    constexpr std::int64_t block = 32 * group_lanes;
    if (count <= block)
        return sums_of_block<Centres, HasPivot>(row, 0, count, pivot, ahead);
    row_sums total{vfloat(0.0F), vfloat(0.0F)};
    row_sums excess = total;
    for (std::int64_t at = 0; at < count; at += block) {
        const row_sums own = sums_of_block<Centres, HasPivot>(row, at, smaller(at + block, count), pivot, ahead);
        add_compensated(total.values, excess.values, own.values);
        add_compensated(total.squares, excess.squares, own.squares);
    }
    return total;
}

[[gnu::noinline, gnu::flatten]] row_sums sums_around(const norm_args& args, std::int64_t row, float pivot) {
    return sums_of<true, true>(float_row<false>{args.src, row}, args.columns, pivot);
}

/// Shorter rows have kernels without a loop along them, which would take longer than the elements.
constexpr int long_row = group_lanes + 1;

/// Yet shorter ones are faster transposed. Only AVX-512 masks a part of a vector at no cost.
constexpr int least_columns = lanes == 16 ? 12 : lanes * 3 / 2;

template <class Visit>
PRIMLET_INLINE void with_vectors_in(std::int64_t columns, Visit visit) {
    if constexpr (least_columns <= lanes)
        if (columns <= lanes)
            return visit(std::integral_constant<int, 1>{});
    columns <= 2 * lanes   ? visit(std::integral_constant<int, 2>{})
    : columns <= 3 * lanes ? visit(std::integral_constant<int, 3>{})
                           : visit(std::integral_constant<int, 4>{});
}

/// The last of several vectors steps back, to end with the row.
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

/// For a batch of up to `lanes` rows: normalised = (x - pivot) * factor + offset.
struct batch_terms {
    float pivots[lanes];
    float factors[lanes];
    float offsets[lanes];
};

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

/// How far beyond a row of src to fetch while it is measured.
PRIMLET_INLINE std::int64_t fetch_distance(const norm_args& args, std::int64_t row) {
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
                                                   fetch_distance(args, first + row)));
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

/// The rows share one vector of divisions and square roots.
template <bool Centres>
[[gnu::noinline, gnu::flatten]] void conclude(const norm_args& args, batch_sums& batch, batch_terms& terms) {
    auto& [values, squares, first, count] = batch;
    const std::int64_t columns = args.columns;
    const auto mean_of = [share = 1 / static_cast<float>(columns)](vfloat* sums) {
        return fold_rows<lanes>(sums, [](vfloat a, vfloat b) { return a + b; }) * share;
    };
    vfloat mean = Centres ? mean_of(values) : vfloat(0.0F);
    vfloat square = mean_of(squares);

    // Where the variance would lose over two bits, or the squares overflow, another pass measures from the mean. A row
    // that is constant to its last few bits takes a third.
    store(terms.pivots, vfloat(0.0F));
    for (int pass = 1; Centres && pass < 3; ++pass) {
        const auto is_sound = (mean * mean <= square * 0.7F) & (square < vfloat(__builtin_inff()));
        if (xsimd::all(is_sound))
            break;
        float moves[lanes];
        store(moves, xsimd::select(is_sound, vfloat(0.0F), mean));
        for (std::int64_t row = 0; row < count; ++row)
            if (moves[row] != 0) {
                const row_sums own = sums_around(args, first + row, terms.pivots[row] += moves[row]);
                values[row] = own.values;
                squares[row] = own.squares;
            }
        mean = mean_of(values);
        square = mean_of(squares);
    }
    const vfloat variance = max_or_second(vfloat(0.0F), mul_add(-mean, mean, square));
    const vfloat factor = vfloat(1.0F) / xsimd::sqrt(variance + args.epsilon);
    store(terms.factors, factor);
    store(terms.offsets, -mean * factor);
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
            // the others, and in place must be read before those are written.
            const std::int64_t head = dst.before_line() & (lanes - 1);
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
void normalise_batches(const norm_args& args) {
    const auto write =
        args.shift != nullptr ? choose_apply<InF32, Centres, true>(args) : choose_apply<InF32, Centres, false>(args);
    const std::int64_t ahead = args.columns <= longest_overlapped_row ? args.batch_rows : 0;
    // In the shortest rows, it matters more that a whole batch is written while the next one's roots are taken.
    const bool interleaves = ahead > 0 && args.columns >= 2 * group_lanes;
    const auto rows_from = [&](std::int64_t first) { return smaller(args.batch_rows, args.rows - first); };
    batch_sums sums;
    batch_terms terms[2];
    for (std::int64_t first = -ahead, turn = 0; first < args.rows; first += args.batch_rows, turn = 1 - turn) {
        sums.first = first + ahead;
        sums.count = rows_from(sums.first);
        const bool sums_while_writing = interleaves && first >= 0;
        if (sums.count > 0 && !sums_while_writing) {
            sum_batch<InF32, Centres>(args, sums);
            conclude<Centres>(args, sums, terms[turn]);
        }
        if (first >= 0)
            write(args, first, rows_from(first), terms[ahead > 0 ? 1 - turn : turn],
                  sums_while_writing ? &sums : nullptr);
        if (sums.count > 0 && sums_while_writing)
            conclude<Centres>(args, sums, terms[turn]);
    }
}

void normalise_rows(const norm_args& args) {
    if (args.src.type == PRIMLET_F32 && args.dst.type == PRIMLET_F32)
        (args.centres ? normalise_batches<true, true> : normalise_batches<true, false>)(args);
    else
        (args.centres ? normalise_batches<false, true> : normalise_batches<false, false>)(args);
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
        for (std::int64_t column = 0; column < args.columns; ++column) {
            const vfloat y = centred(load(at(args.src, column))) * factor;
            const vfloat scale(args.scale[column]);
            store(at(args.dst, column),
                  args.shift != nullptr ? mul_add(y, scale, vfloat(args.shift[column])) : y * scale);
        }
    }
}

} // namespace

constinit const norm_kernels norms{lanes, least_columns, normalise_rows, normalise_narrow};

} // namespace primlet::cpu::PRIMLET_TIER
