#include "cpu/eltwise/kernels.hpp"

#include "cpu/eltwise/functions.hpp"
#include "cpu/simd/rows.hpp"

namespace primlet::cpu::PRIMLET_TIER {
namespace {

/// A row of an input, which may repeat one value.
template <bool IsF32>
class input_row {
public:
    PRIMLET_INLINE input_row(const float_rows& rows, std::int64_t row)
        : row_(rows, row), repeats_(rows.repeats), value_(repeats_ ? row_.first_in_each_lane() : vfloat(0.0F)) {}

    [[nodiscard]] PRIMLET_INLINE four_vectors read(std::int64_t at) const {
        return repeats_ ? four_vectors{{value_, value_, value_, value_}} : row_.read(at);
    }

private:
    float_row<IsF32> row_;
    bool repeats_;
    vfloat value_;
};

/// compute(x, y, at) gives the results for one group of those two rows.
template <bool AllF32, class Compute>
[[gnu::flatten, gnu::noinline]] void map_groups(const map_args& given, Compute compute) {
    const map_args args = given;
    for (std::int64_t row = 0; row < args.rows; ++row) {
        const input_row<AllF32> x{args.x, row};
        const input_row<AllF32> y{args.y, row};
        const float_row<AllF32> output{args.output, row};
        for (std::int64_t next = 0; next < args.columns; next += group_lanes) {
            const std::int64_t at = smaller(next, args.columns - group_lanes);
            output.write(at, compute(x, y, at), args.streams);
        }
    }
}

template <class Function>
PRIMLET_INLINE four_vectors combined(const four_vectors& x, const four_vectors& y, Function function) {
    return four_vectors::of([&](int part) { return function(x.part[part], y.part[part]); });
}

[[gnu::flatten]] void map(const map_args& args) {
    const auto run = [&](auto compute) {
        const bool all_f32 = args.x.type == PRIMLET_F32 && args.output.type == PRIMLET_F32 &&
                             (!args.has_y || args.y.type == PRIMLET_F32);
        all_f32 ? map_groups<true>(args, compute) : map_groups<false>(args, compute);
    };
    with_function(
        args.function,
        [&](auto of_one) {
            run([of_one, is_gated = args.has_y](auto x, auto y, std::int64_t at) {
                const four_vectors given = x.read(at);
                const auto results = four_vectors::of([&](int part) { return of_one(given.part[part]); });
                return is_gated ? combined(results, y.read(at), [](vfloat a, vfloat b) { return a * b; }) : results;
            });
        },
        [&](auto of_two) {
            run([of_two](auto x, auto y, std::int64_t at) { return combined(x.read(at), y.read(at), of_two); });
        });
}

} // namespace

constinit const eltwise_kernels eltwises{group_lanes, map};

} // namespace primlet::cpu::PRIMLET_TIER
