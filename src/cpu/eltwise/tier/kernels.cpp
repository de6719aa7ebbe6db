#include "cpu/eltwise/kernels.hpp"

#include "cpu/eltwise/functions.hpp"
#include "cpu/simd/rows.hpp"

namespace primlet::cpu::PRIMLET_TIER {
namespace {

/// compute(x, y, at) gives the results for one group of those two rows.
template <class Compute>
[[gnu::flatten, gnu::noinline]] void map_groups(const map_args& args, Compute compute) {
    const std::int64_t columns = args.columns;
    const bool streams = args.streams;
    for (std::int64_t row = 0; row < args.rows; ++row) {
        const float_row x{args.x, row};
        const float_row y{args.y, row};
        const float_row output{args.output, row};
        for (std::int64_t at = 0; at < columns; at += group_lanes)
            output.write(at, compute(x, y, at), streams);
    }
}

template <class Function>
PRIMLET_INLINE four_vectors combined(const four_vectors& x, const four_vectors& y, Function function) {
    return four_vectors::of([&](int part) { return function(x.part[part], y.part[part]); });
}

void map(const map_args& args) {
    with_function(
        args.function,
        [&](auto of_one) {
            map_groups(args, [of_one, is_gated = args.has_y](float_row x, float_row y, std::int64_t at) {
                const four_vectors given = x.read(at);
                const auto results = four_vectors::of([&](int part) { return of_one(given.part[part]); });
                return is_gated ? combined(results, y.read(at), [](vfloat a, vfloat b) { return a * b; }) : results;
            });
        },
        [&](auto of_two) {
            map_groups(args, [of_two](float_row x, float_row y, std::int64_t at) {
                return combined(x.read(at), y.read(at), of_two);
            });
        });
}

} // namespace

constinit const eltwise_kernels eltwises{group_lanes, map};

} // namespace primlet::cpu::PRIMLET_TIER
