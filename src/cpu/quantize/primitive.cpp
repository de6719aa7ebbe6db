// The quantize driver. It gives each task its own tiles of whole groups. If those are too few and too long, the tasks
// share the rows of each tile and merge their ranges.
#include "cpu/primitive.hpp"

#include "cpu/quantize/group_tile.hpp"

namespace primlet::cpu::quantize {
namespace {

/// Whether two tiles could write the two nibbles of one byte.
bool shares_bytes(const core::matrix_stack& stack, std::int64_t rows_in_tile) {
    const auto is_odd = [](std::int64_t stride) { return stride % 2 != 0; };
    const bool nibbles_pair_up = stack.column_stride == 1
                                     ? !is_odd(stack.row_stride)
                                     : stack.row_stride == 1 && !is_odd(rows_in_tile) && !is_odd(stack.column_stride);
    return stack.data != nullptr && stack.type.bits() == 4 &&
           (!nibbles_pair_up || std::ranges::any_of(stack.batch_strides, is_odd));
}

template <class Tile>
void run_tiles(const core::quantize_problem& problem, const isa& set, const core::call& current) {
    const tile_size most = Tile::largest(problem);
    const std::int64_t groups = core::ceil_div(problem.rows, problem.group);
    const std::int64_t down = core::ceil_div(groups, most.rows);
    const std::int64_t across = core::ceil_div(problem.columns, most.columns);
    const bool is_serial = shares_bytes(problem.dst, problem.group) || shares_bytes(problem.zero_points, 1);
    executor& workers = stream::workers_of(current.on);
    const double work_ns = static_cast<double>(current.args[PRIMLET_ARG_SRC].elements()) *
                           (std::is_same_v<Tile, searching_tile> ? 3 : 0.4);
    const std::int64_t tiles = core::tensor_desc{{}, problem.batch}.elements() * down * across;
    const int threads = is_serial ? 1 : workers.threads();
    const work_split split{work_ns, tiles, threads};
    const auto corner_of = [&](std::int64_t index) {
        return tile_corner{index / across / down, index / across % down * most.rows, index % across * most.columns};
    };

    // Sharing a tile takes two forks, so it pays only if each task gets plenty of work.
    constexpr bool may_share = std::is_same_v<Tile, tile_across_groups>;
    const int sharers = useful_threads(work_ns / static_cast<double>(4 * tiles), threads);
    const bool shares_tiles = may_share && most.rows == 1 && sharers >= 2 * tiles;
    if (current.plan != nullptr)
        *current.plan = core::text("tasks=", shares_tiles ? sharers : split.tasks, " group=", problem.group,
                                   " lanes=", std::is_same_v<Tile, tile_along_groups> ? "along" : "across",
                                   shares_tiles ? " shared=true" : "");
    if constexpr (may_share)
        if (shares_tiles) {
            Tile worker{problem, set};
            for (std::int64_t index = 0; index < tiles; ++index)
                worker.run_shared(corner_of(index), most, workers, sharers);
            return;
        }
    workers.for_each(split.tasks, split.units, [&](const work_item& item) {
        Tile worker{problem, set};
        for (auto [index, end] = split.part(item); index < end; ++index) {
            tile_corner corner = corner_of(index);
            for (const std::int64_t last = std::min(corner.group + most.rows, groups); corner.group < last;)
                corner.group += worker.run(corner, most);
        }
    });
}

class primitive final : public core::primitive_for<core::quantize> {
public:
    primitive(operation_ptr described, const machine& host) : primitive_for(std::move(described)), host_(host) {}

    [[nodiscard]] std::string implementation() const override {
        return core::text(op().recipe() == PRIMLET_RECIPE_RANGE ? "min_max:" : "search:",
                          host_.instructions.tier_name());
    }

    [[nodiscard]] std::size_t scratch_bound(const core::signature& /*largest*/, int /*threads*/) const override {
        return 0;
    }

    void execute(const core::call& current) const override {
        const core::quantize_problem problem = op().problem(current.args);
        if (current.args[PRIMLET_ARG_SRC].empty())
            return;
        if (problem.recipe == PRIMLET_RECIPE_LEAST_ERROR)
            run_tiles<searching_tile>(problem, host_.instructions, current);
        else if (tile_along_groups::suits(problem))
            run_tiles<tile_along_groups>(problem, host_.instructions, current);
        else
            run_tiles<tile_across_groups>(problem, host_.instructions, current);
    }

private:
    machine host_;
};

} // namespace
} // namespace primlet::cpu::quantize

namespace primlet::cpu {

std::unique_ptr<core::primitive> make_quantize(operation_ptr op, const machine& host) {
    return std::make_unique<quantize::primitive>(std::move(op), host);
}

} // namespace primlet::cpu
