#include "cpu/eltwise/kernels.hpp"

#include "cpu/eltwise/functions.hpp"
#include "cpu/simd/rows.hpp"

namespace primlet::cpu::eltwise::PRIMLET_TIER {
namespace {

/// Where every tensor is bf16, the order of the elements within four vectors does not matter. So this row splits a
/// register into its even and odd elements, which takes no shuffle.
class bf16_row : public float_row<false> {
public:
    using float_row::float_row;

    [[nodiscard]] PRIMLET_INLINE four_vectors read(std::int64_t at) const {
        const auto* const from = reinterpret_cast<const std::uint16_t*>(data()) + at;
        return four_vectors::of(
            [=](int part) { return bf16_format::decode_alternate(from + part / 2 * 2 * lanes, part % 2); });
    }

    PRIMLET_INLINE void write(std::int64_t at, const four_vectors& x, bool non_temporal, bool are_exact) const {
        put(data() + 2 * at, non_temporal, bf16_format::encode_alternate(x.part[0], x.part[1], are_exact),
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

    [[nodiscard]] PRIMLET_INLINE vfloat read_vector(std::int64_t at) const {
        return repeats_ ? value_ : row_.read_vector(at, lanes);
    }

private:
    Row row_;
    bool repeats_;
    vfloat value_;
};

/// Whether each result is one of the inputs, or zero, and so needs no rounding.
PRIMLET_INLINE bool only_selects(const map_args& args) {
    const primlet_function function = args.function.function;
    return function == PRIMLET_MIN || function == PRIMLET_MAX ||
           (!args.has_y && (function == PRIMLET_ABS || (function == PRIMLET_RELU && args.function.alpha == 0)));
}

/// Maps rows of under four vectors, where the loops of map_rows would cost more than the vectors.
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

/// The case of tensors of one type that are in cache. Its build of map_rows has none of the branches for other cases.
template <primlet_type Type, bool YRepeats>
struct usual_case {
    PRIMLET_INLINE static map_args known(map_args args) {
        args.x.type = args.y.type = args.output.type = Type;
        args.x.repeats = args.non_temporal = args.prefetches_x = args.prefetches_y = args.prefetches_output = false;
        args.y.repeats = YRepeats;
        return args;
    }
};

/// compute(x, y, at) gives the results for four vectors of those two rows. If there is a function `of_two` vectors, a
/// row can end with single vectors.
template <class Row, class Case = any_case, class Compute, class OfTwo>
[[gnu::flatten, gnu::noinline]] void map_rows(const map_args& given, Compute compute, OfTwo of_two) {
    const map_args args = Case::known(given);
    constexpr bool has_singles = !std::is_null_pointer_v<OfTwo>;
    constexpr bool is_f32 = std::is_same_v<Row, float_row<true>>;
    if constexpr (has_singles && is_f32 && std::is_same_v<Case, any_case>)
        if (args.columns < group_lanes && !args.x.repeats)
            return args.y.repeats ? map_short_rows<Row, true>(args, of_two) : map_short_rows<Row, false>(args, of_two);
    const bool are_exact = only_selects(args);
    for (std::int64_t row = 0; row < args.rows; ++row) {
        const input_row<Row> x{args.x, row};
        const input_row<Row> y{args.y, row};
        const Row output{args.output, row};
        const std::int64_t rest = args.columns & (group_lanes - 1);
        const bool ends_with_singles = has_singles && (rest <= 2 * lanes || rest == args.columns);
        const std::int64_t grouped = args.columns - (ends_with_singles ? rest : 0);
        for (std::int64_t next = 0; next < grouped; next += group_lanes) {
            const std::int64_t at = smaller(next, grouped - group_lanes);
            if (args.prefetches_x)
                x.prefetch_as_streams(at);
            if (args.prefetches_y)
                y.prefetch_as_streams(at);
            if (args.prefetches_output)
                output.prefetch(at, 1024);
            if constexpr (std::is_same_v<Row, bf16_row>)
                output.write(at, compute(x, y, at), args.non_temporal, are_exact);
            else
                output.write(at, compute(x, y, at), args.non_temporal);
        }
        if constexpr (has_singles)
            for (std::int64_t next = grouped; next < args.columns; next += lanes) {
                const std::int64_t at = smaller(next, args.columns - lanes);
                output.write_vector(at, of_two(x.read_vector(at), y.read_vector(at)), lanes);
            }
    }
}

/// Whether usual_case fits, given that the types are equal. Short rows of f32 have a loop of their own.
[[maybe_unused]] PRIMLET_INLINE bool is_usual(const map_args& args) {
    return !(args.x.repeats || args.non_temporal || args.prefetches_x || args.prefetches_y || args.prefetches_output) &&
           (args.columns >= group_lanes || args.x.type != PRIMLET_F32);
}

template <bool YRepeats>
PRIMLET_INLINE void map_usual(const map_args& args, auto compute, auto of_two) {
    if (args.x.type == PRIMLET_F32)
        map_rows<float_row<true>, usual_case<PRIMLET_F32, YRepeats>>(args, compute, of_two);
    else if (args.x.type == PRIMLET_BF16)
        map_rows<bf16_row, usual_case<PRIMLET_BF16, YRepeats>>(args, compute, of_two);
    else
        map_rows<float_row<false>, usual_case<PRIMLET_F16, YRepeats>>(args, compute, of_two);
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
        // With vectors of 32 bytes or more, the branches take longer than a function of two does.
        if constexpr (vector_bytes >= 32 && !std::is_null_pointer_v<decltype(of_two)>)
            if (is_usual(args) && all_are(args.x.type))
                return args.y.repeats ? map_usual<true>(args, compute, of_two)
                                      : map_usual<false>(args, compute, of_two);
        all_are(PRIMLET_F32)    ? map_rows<float_row<true>>(args, compute, of_two)
        : all_are(PRIMLET_BF16) ? map_rows<bf16_row>(args, compute, of_two)
                                : map_rows<float_row<false>>(args, compute, of_two);
    };
    const auto for_groups = [is_gated = args.has_y](auto of_one) {
        return [=](auto x, auto y, std::int64_t at) {
            const four_vectors given = x.read(at);
            const auto results = four_vectors::of([&](int part) { return of_one(given.part[part]); });
            return is_gated ? combined(results, y.read(at), [](vfloat a, vfloat b) { return a * b; }) : results;
        };
    };
    with_function(
        args.function, [&](auto of_one) { run(for_groups(of_one), nullptr); },
        [&](auto of_two) {
            run([of_two](auto x, auto y, std::int64_t at) { return combined(x.read(at), y.read(at), of_two); }, of_two);
        });
}

} // namespace

constinit const kernel_table kernels{group_lanes, map};

} // namespace primlet::cpu::eltwise::PRIMLET_TIER
