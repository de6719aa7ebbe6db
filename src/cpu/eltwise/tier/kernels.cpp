#include "cpu/eltwise/kernels.hpp"

#include "cpu/eltwise/functions.hpp"
#include "cpu/simd/rows.hpp"

namespace primlet::cpu::PRIMLET_TIER {
namespace {

/// Where every tensor is bf16, the order of the elements within a group does not matter.
class bf16_row : public float_row<false> {
public:
    using float_row::float_row;

    [[nodiscard]] PRIMLET_INLINE four_vectors read(std::int64_t at) const {
        const auto* const from = reinterpret_cast<const std::uint16_t*>(data()) + at;
        return four_vectors::of(
            [=](int part) { return bf16_format::decode_alternate(from + part / 2 * 2 * lanes, part % 2); });
    }

    PRIMLET_INLINE void write(std::int64_t at, const four_vectors& x, bool streams, bool are_exact) const {
        put(data() + 2 * at, streams, bf16_format::encode_alternate(x.part[0], x.part[1], are_exact),
            bf16_format::encode_alternate(x.part[2], x.part[3], are_exact));
    }
};

/// A row of an input, which may repeat one value.
template <class Row>
class input_row {
public:
    PRIMLET_INLINE input_row(const float_rows& rows, std::int64_t row)
        : row_(rows, row), repeats_(rows.repeats), value_(repeats_ ? row_.first_in_each_lane() : vfloat(0.0F)) {}

    [[nodiscard]] PRIMLET_INLINE four_vectors read(std::int64_t at) const {
        return repeats_ ? four_vectors{{value_, value_, value_, value_}} : row_.read(at);
    }

    PRIMLET_INLINE void prefetch_as_streams(std::int64_t at) const { row_.prefetch_as_streams(at); }

    /// The vector that ends at `end`.
    [[nodiscard]] PRIMLET_INLINE vfloat read_before(std::int64_t end) const {
        return repeats_ ? value_ : row_.read_vector(end - lanes, lanes);
    }

private:
    Row row_;
    bool repeats_;
    vfloat value_;
};

/// Whether each result is one of the inputs, or zero.
PRIMLET_INLINE bool only_picks(const map_args& args) {
    const primlet_function function = args.function.function;
    return function == PRIMLET_MIN || function == PRIMLET_MAX ||
           (!args.has_y && (function == PRIMLET_ABS || (function == PRIMLET_RELU && args.function.alpha == 0)));
}

/// For rows of under a group, where the loops of map_groups would cost more than the vectors.
template <class Row, bool YRepeats, class OfTwo>
PRIMLET_INLINE void map_short_rows(const map_args& args, OfTwo of_two) {
    const std::int64_t last = args.columns - lanes;
    for (std::int64_t row = 0; row < args.rows; ++row) {
        const Row x{args.x, row};
        const Row y{args.y, row};
        const Row output{args.output, row};
        const vfloat repeated = YRepeats ? y.first_in_each_lane() : vfloat(0.0F);
        const auto map_vector = [&](std::int64_t at) {
            output.write_vector(at, of_two(x.read_vector(at, lanes), YRepeats ? repeated : y.read_vector(at, lanes)),
                                lanes);
        };
        for_each_of<3>([&](int vector) {
            if (vector * lanes < last)
                map_vector(vector * lanes);
        });
        map_vector(last);
    }
}

struct any_case {
    PRIMLET_INLINE static map_args known(const map_args& given) { return given; }
};

/// Tensors of one type that are in cache. Its build of map_groups has none of the branches for other cases.
template <primlet_type Type, bool YRepeats>
struct usual_case {
    PRIMLET_INLINE static map_args known(map_args args) {
        args.x.type = args.y.type = args.output.type = Type;
        args.x.repeats = args.streams = args.fetches_x = args.fetches_y = args.fetches_output = false;
        args.y.repeats = YRepeats;
        return args;
    }
};

/// compute(x, y, at) gives the results for one group of those two rows. If there is a function `of_two` vectors, a row
/// can end with single ones.
template <class Row, class Case = any_case, class Compute, class OfTwo>
[[gnu::flatten, gnu::noinline]] void map_groups(const map_args& given, Compute compute, OfTwo of_two) {
    const map_args args = Case::known(given);
    constexpr bool has_singles = !std::is_null_pointer_v<OfTwo>;
    constexpr bool is_f32 = std::is_same_v<Row, float_row<true>>;
    if constexpr (has_singles && is_f32 && std::is_same_v<Case, any_case>)
        if (args.columns < group_lanes && !args.x.repeats)
            return args.y.repeats ? map_short_rows<Row, true>(args, of_two) : map_short_rows<Row, false>(args, of_two);
    const bool are_exact = only_picks(args);
    // Where a vector is a whole line, each store that is out of step crosses two, and takes a third longer. So the
    // first vector or group overlaps the next, which starts a line.
    constexpr bool may_align = is_f32 && vector_bytes == cache_line;
    constexpr bool may_open_with_group = may_align && !has_singles;
    const bool aligns = may_align && args.columns >= (has_singles ? 1 : 8) * group_lanes &&
                        args.output.data != args.x.data && args.output.data != args.y.data;
    for (std::int64_t row = 0; row < args.rows; ++row) {
        const input_row<Row> x{args.x, row};
        const input_row<Row> y{args.y, row};
        const Row output{args.output, row};
        const auto map_vector_before = [&](std::int64_t end) {
            if constexpr (has_singles)
                output.write_vector(end - lanes, of_two(x.read_before(end), y.read_before(end)), lanes);
        };
        const std::int64_t head = aligns ? output.before_line() : 0;
        const std::int64_t rest = (args.columns - head) & (group_lanes - 1);
        const bool ends_with_singles = has_singles && (may_align || rest <= 2 * lanes || rest == args.columns);
        const std::int64_t grouped = args.columns - (ends_with_singles ? rest : 0);
        if (head > 0)
            map_vector_before(lanes);
        for (std::int64_t next = may_open_with_group && head > 0 ? head - group_lanes : head; next < grouped;
             next += group_lanes) {
            const std::int64_t at = may_open_with_group && next < 0 ? 0 : smaller(next, grouped - group_lanes);
            if (args.fetches_x)
                x.prefetch_as_streams(at);
            if (args.fetches_y)
                y.prefetch_as_streams(at);
            if (args.fetches_output)
                output.prefetch(at, 1024);
            if constexpr (std::is_same_v<Row, bf16_row>)
                output.write(at, compute(x, y, at), args.streams, are_exact);
            else
                output.write(at, compute(x, y, at), args.streams);
        }
        for (std::int64_t next = grouped; next < args.columns; next += lanes)
            map_vector_before(smaller(next + lanes, args.columns));
    }
}

/// The types aside. Short rows of f32 have a loop of their own.
[[maybe_unused]] PRIMLET_INLINE bool is_usual(const map_args& args) {
    return !(args.x.repeats || args.streams || args.fetches_x || args.fetches_y || args.fetches_output) &&
           (args.columns >= group_lanes || args.x.type != PRIMLET_F32);
}

template <bool YRepeats>
PRIMLET_INLINE void map_usual(const map_args& args, auto compute, auto of_two) {
    if (args.x.type == PRIMLET_F32)
        map_groups<float_row<true>, usual_case<PRIMLET_F32, YRepeats>>(args, compute, of_two);
    else if (args.x.type == PRIMLET_BF16)
        map_groups<bf16_row, usual_case<PRIMLET_BF16, YRepeats>>(args, compute, of_two);
    else
        map_groups<float_row<false>, usual_case<PRIMLET_F16, YRepeats>>(args, compute, of_two);
}

template <class Function>
PRIMLET_INLINE four_vectors combined(const four_vectors& x, const four_vectors& y, Function function) {
    return four_vectors::of([&](int part) { return function(x.part[part], y.part[part]); });
}

[[gnu::flatten]] void map(const map_args& args) {
    const auto all_are = [&](primlet_type type) {
        return args.x.type == type && args.output.type == type && (!args.has_y || args.y.type == type);
    };
    const auto run = [&](auto compute, auto of_two) {
        // From AVX2 on, the branches of a group take longer than a function of two does.
        if constexpr (vector_bytes >= 32 && !std::is_null_pointer_v<decltype(of_two)>)
            if (is_usual(args) && all_are(args.x.type))
                return args.y.repeats ? map_usual<true>(args, compute, of_two)
                                      : map_usual<false>(args, compute, of_two);
        all_are(PRIMLET_F32)    ? map_groups<float_row<true>>(args, compute, of_two)
        : all_are(PRIMLET_BF16) ? map_groups<bf16_row>(args, compute, of_two)
                                : map_groups<float_row<false>>(args, compute, of_two);
    };
    const auto for_groups = [is_gated = args.has_y](auto of_one) {
        return [=](auto x, auto y, std::int64_t at) {
            const four_vectors given = x.read(at);
            const auto results = four_vectors::of([&](int part) { return of_one(given.part[part]); });
            return is_gated ? combined(results, y.read(at), [](vfloat a, vfloat b) { return a * b; }) : results;
        };
    };
#if PRIMLET_TIER_WIDTH == 512
    if (args.function.function == PRIMLET_SQRT && !args.has_y && all_are(PRIMLET_BF16))
        return map_groups<bf16_row>(args, for_groups([](vfloat x) { return square_root_of_bf16(x); }), nullptr);
#endif
    with_function(
        args.function, [&](auto of_one) { run(for_groups(of_one), nullptr); },
        [&](auto of_two) {
            run([of_two](auto x, auto y, std::int64_t at) { return combined(x.read(at), y.read(at), of_two); }, of_two);
        });
}

} // namespace

constinit const eltwise_kernels eltwises{group_lanes, map};

} // namespace primlet::cpu::PRIMLET_TIER
