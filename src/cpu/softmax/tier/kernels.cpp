#include "cpu/softmax/kernels.hpp"

#include "cpu/simd/formats.hpp"
#include "cpu/softmax/tier/split_sum.hpp"

namespace primlet::cpu::softmax::PRIMLET_TIER {
namespace {

template <softmax_form Form>
class traffic_pacer {
public:
    PRIMLET_INLINE explicit traffic_pacer(const background_traffic& traffic) : traffic_(traffic) {
        if ((traffic.prefetch_from[0] | traffic.prefetch_from[1] | traffic.prefetch_from[2]) == 0 &&
            traffic.streamed.bytes == 0)
            issued_ = INT64_MAX; // With no traffic, advancing costs one comparison.
    }

    PRIMLET_INLINE void advance(std::int64_t bytes) {
        for (allowed_ += bytes; issued_ < allowed_; issued_ += burst) {
            prefetch_after(traffic_.prefetch_from[0]);
            if constexpr (Form >= softmax_form::backward)
                prefetch_after(traffic_.prefetch_from[1]);
            if (issued_ + burst <= traffic_.streamed.bytes) {
                PRIMLET_UNROLL
                for (int line = 0; line < burst; line += cache_line)
                    stream_line(traffic_.streamed.to + issued_ + line, traffic_.streamed.from + issued_ + line);
            } else {
                prefetch_after(traffic_.prefetch_from[2]);
            }
        }
    }

    PRIMLET_INLINE void finish() {
        for (std::int64_t done = smaller(issued_, traffic_.streamed.bytes & -burst); done < traffic_.streamed.bytes;
             done += cache_line)
            stream_line(traffic_.streamed.to + done, traffic_.streamed.from + done);
    }

private:
    static constexpr int burst = 4 * cache_line;

    PRIMLET_INLINE void prefetch_after(std::uintptr_t start) const {
        if (start == 0)
            return;
        traffic_.prefetch == prefetching::one_stream ? prefetch_lines<burst>(start + issued_ + 8192)
                                                     : prefetch_four_streams<burst>(start + issued_);
    }

    const background_traffic& traffic_;
    std::int64_t allowed_ = 0;
    std::int64_t issued_ = 0;
};

template <class Real, softmax_form Form, class Format = real_format<Real>>
class passes_for {
    using vector = vec<Real>;
    using stored = typename Format::stored;
    using tile = softmax_tile<stored>;
    using terms = std::conditional_t<Form == softmax_form::log_forward, split_sum<Real>, vector>;
    static constexpr int width = lanes_of<Real>;
    static constexpr bool is_forward = Form < softmax_form::backward;
    /// Pairs of bf16 are far cheaper to round.
    static constexpr bool takes_pairs = std::is_same_v<Format, bf16_format>;

public:
    static constexpr passes<Real> all_passes() {
        return {along_rows, measure, apply, down_columns, measure_down, apply_down};
    }
    static constexpr narrow_backward_passes narrow_passes() { return {narrow_along_rows, measure, apply}; }

private:
    PRIMLET_INLINE static vector load(const stored* from) { return load_as_real(Format{}, from); }
    PRIMLET_INLINE static void store(stored* to, vector x) { store_raw(to, Format{}.encode_one(x)); }

    /// One row of a tile.
    struct tile_row {
        const stored* input;
        const stored* gradient;
        stored* output;

        PRIMLET_INLINE static tile_row of(const tile& all, std::int64_t row) {
            return {all.input + row * all.input_stride, all.gradient + row * all.gradient_stride,
                    all.output + row * all.output_stride};
        }

        [[nodiscard]] PRIMLET_INLINE tile_row after_measuring() const {
            return {Form == softmax_form::forward ? output : input, gradient, output};
        }

        /// What an element adds to its row's sum.
        [[nodiscard]] PRIMLET_INLINE terms term(std::int64_t at, vector max) const {
            if constexpr (Form == softmax_form::log_forward)
                return terms::of(load(input + at) - max);
            else if constexpr (is_forward)
                return quick_exp(load(input + at) - max);
            else
                return Form == softmax_form::backward ? load(input + at) * load(gradient + at) : load(gradient + at);
        }

        PRIMLET_INLINE terms keep(std::int64_t at, terms term) const {
            if constexpr (Form == softmax_form::forward)
                store(output + at, term);
            return term;
        }

        [[nodiscard]] PRIMLET_INLINE vector result(std::int64_t at, vector max, vector prepared) const {
            return result_of(load(input + at), is_forward ? max : load(gradient + at), max, prepared);
        }

        /// The results for two vectors of bf16.
        [[nodiscard]] PRIMLET_INLINE vshort result_pair(std::int64_t at, vector prepared) const {
            const auto half = [&](int first) {
                return result_of(Format::decode_alternate(input + at, first),
                                 Format::decode_alternate(gradient + at, first), prepared, prepared);
            };
            return Format::encode_alternate(half(0), half(1));
        }

        PRIMLET_INLINE static vector result_of(vector x, vector g, vector max, vector prepared) {
            if constexpr (Form == softmax_form::forward)
                return x * prepared;
            else if constexpr (Form == softmax_form::log_forward)
                return (x - max) - prepared; // x - (max + log sum) would lose the sum beside a large max.
            else if constexpr (Form == softmax_form::backward)
                return x * (g - prepared);
            else
                return g - quick_exp(x) * prepared;
        }
    };

    /// A NaN is passed over here, and reaches the whole row through its sum.
    PRIMLET_INLINE static vector larger(vector x, vector most) { return max_or_second(x, most); }
    PRIMLET_INLINE static vector lowest() {
        return vector(static_cast<Real>(sizeof(Real) == 4 ? -__FLT_MAX__ : -__DBL_MAX__));
    }

    PRIMLET_INLINE static vector max_of_row(const Real* row, std::int64_t length) {
        vector most = larger(load(row + length - width), lowest());
        std::int64_t at = 0;
        for (; at + 4 * width < length; at += 4 * width)
            most = larger(larger(larger(load(row + at), load(row + at + width)),
                                 larger(load(row + at + 2 * width), load(row + at + 3 * width))),
                          most);
        for (; at + width < length; at += width)
            most = larger(load(row + at), most);
        return most;
    }

    /// The last vector ends with the row, and these are its lanes that no other vector covers.
    PRIMLET_INLINE static auto new_lanes(std::int64_t length) {
        return lane_numbers<Real>() >= vector(static_cast<Real>(-length & (width - 1)));
    }

    /// Calls meanwhile(at) for each vector but the last.
    PRIMLET_INLINE static terms sum_of_row(const tile_row row, std::int64_t length, vector max, auto is_new,
                                           traffic_pacer<Form>& pacer, auto meanwhile) {
        const auto term = [&](std::int64_t at) {
            const terms value = row.keep(at, row.term(at, max));
            meanwhile(at);
            return value;
        };
        const terms last = row.term(length - width, max); // This is read first, since the output may be the input.
        terms sum = only_where(is_new, last);
        std::int64_t at = 0;
        while (at + 4 * width < length) { // Summing in blocks keeps many small terms from being lost.
            terms block(Real{0});
            for (const std::int64_t end = smaller(length - 4 * width, at + 64 * width); at < end; at += 4 * width) {
                pacer.advance(4 * width * sizeof(stored));
                block += (term(at) + term(at + width)) + (term(at + 2 * width) + term(at + 3 * width));
            }
            sum += block;
        }
        pacer.advance((length - at) * std::int64_t{sizeof(stored)});
        for (; at + width < length; at += width)
            sum += term(at);
        row.keep(length - width, last);
        return sum;
    }

    /// Stores the combined lanes of of_row(row) for each row.
    PRIMLET_INLINE static void fold_each_row(std::int64_t rows, Real* results, auto of_row, auto combine) {
        using lanes_of_row = decltype(of_row(0));
        for (std::int64_t first = 0; first < rows; first += width) {
            lanes_of_row partial[width];
#pragma GCC unroll 1
            for (int row = 0; row < width; ++row)
                partial[row] = first + row < rows ? of_row(first + row) : lanes_of_row(Real{1});
            store_raw(results + first, fold_statistics<width>(partial, combine));
        }
    }

    [[gnu::noinline, gnu::flatten]] static void measure(const tile& given, row_statistics<Real> statistics,
                                                        const background_traffic& traffic) {
        const tile all = given;
        traffic_pacer<Form> pacer{traffic};
        if constexpr (is_forward)
            fold_each_row(
                all.rows, statistics.maxes,
                [&](std::int64_t row) { return max_of_row(tile_row::of(all, row).input, all.columns); },
                [](vector a, vector b) { return larger(a, b); });
        const auto is_new = new_lanes(all.columns);
        fold_each_row(
            all.rows, statistics.sums,
            [&](std::int64_t row) {
                return sum_of_row(tile_row::of(all, row), all.columns, vector(is_forward ? statistics.maxes[row] : 0),
                                  is_new, pacer, [](std::int64_t) {});
            },
            [](vector a, vector b) { return a + b; });
        pacer.finish();
    }

    PRIMLET_INLINE static vector prepared(vector sum, bool inf_as_zero) {
        if constexpr (Form == softmax_form::forward)
            return vector(Real{1}) / (inf_as_zero ? xsimd::select(sum == vector(Real{0}), vector(Real{1}), sum) : sum);
        else if constexpr (Form == softmax_form::log_forward)
            return xsimd::log1p(sum);
        else
            return sum;
    }

    [[gnu::noinline, gnu::flatten]] static void apply(const tile& given, row_statistics<Real> statistics) {
        const tile all = given;
        for (std::int64_t index = 0; index < all.rows; ++index) {
            const tile_row row = tile_row::of(all, index).after_measuring();
            const vector max(Form == softmax_form::log_forward ? statistics.maxes[index] : 0);
            apply_to_row(row, all.columns, max, vector(statistics.sums[index]));
        }
    }

    /// Calls use(index, at, get(index, at)) for each vector of a row. The last one ends with the row, and is read
    /// first, since the output may be the input.
    PRIMLET_INLINE static void for_each_vector(std::int64_t length, auto get, auto use) {
        const std::int64_t before_last = (length - 1) / width;
        const auto last = get(before_last, length - width);
#pragma GCC unroll 2
        for (std::int64_t index = 0; index < before_last; ++index)
            use(index, index * width, get(index, index * width));
        use(before_last, length - width, last);
    }

    PRIMLET_INLINE static void apply_to_row(const tile_row row, std::int64_t length, vector max, vector factor) {
        if constexpr (takes_pairs)
            if (length >= 2 * width) {
                const vshort last = row.result_pair(length - 2 * width, factor);
                for (std::int64_t at = 0; at < length - 2 * width; at += 2 * width)
                    store_raw(row.output + at, row.result_pair(at, factor));
                return store_raw(row.output + length - 2 * width, last);
            }
        for_each_vector(
            length, [&](std::int64_t, std::int64_t at) { return row.result(at, max, factor); },
            [&](std::int64_t, std::int64_t at, vector result) { store(row.output + at, result); });
    }

    /// The backward forms have little arithmetic to hide memory behind, so each row is written while the next is read.
    PRIMLET_INLINE static void backward_rows(const tile all, const background_traffic& traffic) {
        traffic_pacer<Form> pacer{traffic};
        const auto is_new = new_lanes(all.columns);
        const vector unused(Real{0});
        const auto total_of = [&](std::int64_t row, auto meanwhile) {
            return sum_in_each_lane(sum_of_row(tile_row::of(all, row), all.columns, unused, is_new, pacer, meanwhile));
        };
        vector total = total_of(0, [](std::int64_t) {});
        for (std::int64_t next = 1; next < all.rows; ++next) {
            const tile_row row = tile_row::of(all, next - 1);
            if constexpr (takes_pairs) {
                const vector next_total = total_of(next, [](std::int64_t) {});
                apply_to_row(row, all.columns, unused, total);
                total = next_total;
                continue;
            }
            const vector last = row.result(all.columns - width, unused, total);
            total = total_of(next, [&](std::int64_t at) { store(row.output + at, row.result(at, unused, total)); });
            store(row.output + all.columns - width, last);
        }
        apply_to_row(tile_row::of(all, all.rows - 1), all.columns, unused, total);
        pacer.finish();
    }

    [[gnu::flatten]] static void narrow_along_rows(const tile& all, const background_traffic& traffic) {
        backward_rows(all, traffic);
    }

    [[gnu::flatten]] static void along_rows(const tile& all, row_statistics<Real> statistics, bool inf_as_zero,
                                            const background_traffic& traffic) {
        if constexpr (!is_forward)
            return backward_rows(all, traffic);
        measure(all, statistics, traffic);
        for (std::int64_t first = 0; first < all.rows; first += width)
            store(statistics.sums + first, prepared(load(statistics.sums + first), inf_as_zero));
        apply(all, statistics);
    }

    [[gnu::flatten]] static void down_columns(const tile& given, std::int64_t batch, bool inf_as_zero,
                                              const background_traffic& traffic) {
        traffic_pacer<Form> pacer{traffic};
        for (tile matrix = given; batch > 0; --batch) {
            matrix.columns == 16      ? down_matrix<16>(matrix, inf_as_zero, pacer)
            : matrix.columns == width ? down_matrix<width>(matrix, inf_as_zero, pacer)
                                      : down_matrix<0>(matrix, inf_as_zero, pacer);
            const tile_row next = tile_row::of(matrix, batch > 1 ? matrix.rows : 0);
            matrix.input = next.input, matrix.gradient = next.gradient, matrix.output = next.output;
        }
        pacer.finish();
    }

    /// The statistics of one vector of columns.
    struct column_state {
        vector max, factor;
        terms block, sum;
    };

    /// If `Columns` is not 0, it fixes the number of columns, whose statistics then stay in registers.
    template <int Columns>
    PRIMLET_INLINE static void down_matrix(tile all, bool inf_as_zero, traffic_pacer<Form>& pacer) {
        all.columns = Columns != 0 ? Columns : all.columns;
        column_state columns[(Columns != 0 ? Columns : longest_column) / width];
        measure_columns(all, columns, pacer, [=](vector sum) { return prepared(sum, inf_as_zero); });
        apply_to_columns(all, columns);
    }

    [[gnu::flatten]] static void measure_down(const tile& given, row_statistics<Real> statistics,
                                              const background_traffic& traffic) {
        const tile all = given;
        traffic_pacer<Form> pacer{traffic};
        column_state columns[longest_column / width];
        measure_columns(all, columns, pacer, [](vector sum) { return sum; });
        for (std::int64_t index = 0; index * width < all.columns; ++index) {
            const std::int64_t at = smaller(index * width, all.columns - width);
            store(statistics.maxes + at, columns[index].max);
            store(statistics.sums + at, columns[index].factor);
        }
        pacer.finish();
    }

    [[gnu::flatten]] static void apply_down(const tile& given, row_statistics<Real> statistics) {
        const tile all = given;
        column_state columns[longest_column / width];
        for (std::int64_t index = 0; index * width < all.columns; ++index) {
            const std::int64_t at = smaller(index * width, all.columns - width);
            columns[index].max = load(statistics.maxes + at);
            columns[index].factor = load(statistics.sums + at);
        }
        apply_to_columns(all, columns);
    }

    /// Each pass goes along the rows, since a walk down a column would defeat the prefetcher.
    PRIMLET_INLINE static void measure_columns(const tile& all, column_state* columns, traffic_pacer<Form>& pacer,
                                               auto factor_of) {
        constexpr int block_rows = 32;
        const std::int64_t vectors = (all.columns + width - 1) / width;
        for (std::int64_t index = 0; index < vectors; ++index)
            columns[index] = {lowest(), vector(Real{0}), terms(Real{0}), terms(Real{0})};

        for (std::int64_t down = 0; is_forward && down < all.rows; ++down)
            for_each_vector(
                all.columns,
                [row = tile_row::of(all, down)](std::int64_t, std::int64_t at) { return load(row.input + at); },
                [&](std::int64_t index, std::int64_t, vector x) {
                    columns[index].max = larger(x, columns[index].max);
                });

        for (std::int64_t down = 0; down < all.rows; ++down) {
            const tile_row row = tile_row::of(all, down);
            pacer.advance(vectors * vector_bytes);
            for_each_vector(
                all.columns, [&](std::int64_t index, std::int64_t at) { return row.term(at, columns[index].max); },
                [&](std::int64_t index, std::int64_t at, terms term) { columns[index].block += row.keep(at, term); });
            for (std::int64_t index = 0; down % block_rows == block_rows - 1 && index < vectors; ++index) {
                columns[index].sum += columns[index].block;
                columns[index].block = terms(Real{0});
            }
        }
        for (std::int64_t index = 0; index < vectors; ++index)
            columns[index].factor = factor_of(as_statistic(columns[index].sum + columns[index].block));
    }

    PRIMLET_INLINE static void apply_to_columns(const tile& all, const column_state* columns) {
        for (std::int64_t down = 0; down < all.rows; ++down) {
            const tile_row row = tile_row::of(all, down).after_measuring();
            for_each_vector(
                all.columns,
                [&](std::int64_t index, std::int64_t at) {
                    return row.result(at, columns[index].max, columns[index].factor);
                },
                [&](std::int64_t, std::int64_t at, vector result) { store(row.output + at, result); });
        }
    }
};

template <class Real, softmax_form Form>
constexpr passes<Real> passes_of = passes_for<Real, Form>::all_passes();

template <class Format, softmax_form Form>
constexpr narrow_backward_passes narrow = passes_for<float, Form, Format>::narrow_passes();

using enum softmax_form;

} // namespace

constinit const kernel_table kernels{vector_bytes,
                                     {passes_of<float, forward>, passes_of<float, log_forward>,
                                      passes_of<float, backward>, passes_of<float, log_backward>},
                                     {passes_of<double, forward>, passes_of<double, log_forward>,
                                      passes_of<double, backward>, passes_of<double, log_backward>},
                                     {{narrow<bf16_format, backward>, narrow<bf16_format, log_backward>},
                                      {narrow<f16_format, backward>, narrow<f16_format, log_backward>}}};

} // namespace primlet::cpu::softmax::PRIMLET_TIER
