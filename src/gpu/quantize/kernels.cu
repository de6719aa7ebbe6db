// A team of threads finds a group's range, chooses its scale and zero point, and writes its codes. A group that fits in
// the team's registers is read once.
#include "gpu/quantize/launch.hpp"

#include "core/arithmetic.hpp"
#include "gpu/quantize/recipes.hpp"

namespace primlet::gpu {
namespace {

template <bool Searches>
struct quantize_kernel {
    static constexpr int most_threads = quantize_tuning::most_threads;
    static constexpr int least_blocks = Searches ? 1 : 2;

    PRIMLET_DEVICE void operator()(std::int64_t block) const {
        const quantize_team team{args, block * block_groups};
        // Going backwards here leaves the first turn's elements in hand.
        quantize_team::values x{};
        value_range range{};
        PRIMLET_NO_UNROLL
        for (std::int64_t turn = args.turns - 1; turn >= 0; --turn) {
            x = team.load(turn);
            range.widen(x);
        }
        range = team.reduce(range, [](value_range a, value_range b) { return value_range::joined(a, b); });

        code_grid grid = covering_grid(args, range);
        if constexpr (Searches)
            grid = scale_search{args, team, grid, x}.best_for(range);
        team.store_scale(grid.scale);
        if (args.space.has_zero_points)
            team.store_zero_point(static_cast<std::int32_t>(grid.zero_point));
        if (args.nibble == 1 && args.code_pairs != nibble_pairs::apart)
            return;

        PRIMLET_NO_UNROLL
        for (std::int64_t turn = 0; turn < args.turns; ++turn) {
            if (Searches || turn > 0)
                x = team.load(turn);
            x = divided(x, grid.scale);
            const auto code_of = [&](int index) {
                const float code = is_nan(x[index]) ? 0 : x[index] + grid.zero_point;
                return bits_as<std::uint32_t>(shifted_between(code, args.space.least_code, args.space.most_code));
            };
            quantize_team::codes codes;
            for_each_of<quantize_team::held / 4>([&](int word) {
                const auto two_from = [&](int index) { return pick_bytes(code_of(index), code_of(index + 1), 0x40); };
                codes[word] = pick_bytes(two_from(4 * word), two_from(4 * word + 2), 0x5410);
            });
            team.store_codes(turn, codes);
        }
    }

    quantize_args args;
    int block_groups;
};

} // namespace

void launch_quantize(native_stream queue, const quantize_args& args, bool searches) {
    const int block_groups = args.teams.groups();
    const std::int64_t blocks = core::ceil_div(args.groups, block_groups);
    searches ? launch(queue, quantize_kernel<true>{args, block_groups}, blocks, args.teams.threads)
             : launch(queue, quantize_kernel<false>{args, block_groups}, blocks, args.teams.threads);
}

} // namespace primlet::gpu
