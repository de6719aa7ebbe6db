// The driver of eltwise, binary and gated_activation: cuts the tensors into tiles, and shares those between threads.
#include "cpu/primitive.hpp"

#include "core/ops/eltwise.hpp"
#include "cpu/eltwise/mapper.hpp"

namespace primlet::cpu {
namespace {

using role = core::eltwise_problem::role;

/// The tensors as stacks of matrices, cut into tiles.
struct tiling {
    explicit tiling(const core::eltwise_problem& problem) : outer(problem.axes), columns(outer.take_innermost()) {
        // The rows follow the axis along which a transposed input is dense.
        int dense_axis = -1;
        for (int axis = 0; axis < outer.size(); ++axis)
            for (const role input : {role::x, role::y})
                if (outer[axis].strides[input] == 1 && std::abs(columns.strides[input]) > 1)
                    dense_axis = axis;
        rows = dense_axis >= 0 ? outer.take(dense_axis) : outer.take_long_enough(256 / columns.size);

        constexpr std::int64_t area = 16384;
        piece.columns = std::min(columns.size, dense_axis >= 0 ? 128 : area);
        piece.rows = std::min(rows.size, area / piece.columns);
        across = core::ceil_div(columns.size, piece.columns);
        down = core::ceil_div(rows.size, piece.rows);
    }

    core::shared_axes<3> outer;
    core::shared_axis<3> columns;
    core::shared_axis<3> rows;
    tile_size piece{};
    std::int64_t across;
    std::int64_t down;
};

/// For one element on one core, with 256-bit vectors.
double element_ns(primlet_function function) {
    switch (function) {
    case PRIMLET_GELU_ERF:
    case PRIMLET_GELU_TANH:
    case PRIMLET_SWISH:
    case PRIMLET_TANH:
    case PRIMLET_LOGISTIC:
    case PRIMLET_EXP:
    case PRIMLET_LOG: return 0.35;
    case PRIMLET_SQRT:
    case PRIMLET_DIV: return 0.2;
    default: return 0.12;
    }
}

class eltwise final : public core::primitive_for<core::eltwise> {
public:
    eltwise(operation_ptr described, const machine& host) : primitive_for(std::move(described)), host_(host) {}

    [[nodiscard]] std::string implementation() const override {
        return core::text("map:", host_.instructions.tier_name());
    }

    [[nodiscard]] std::size_t scratch_bound(const core::signature& /*largest*/, int /*threads*/) const override {
        return 0;
    }

    void execute(const core::call& current) const override {
        const core::eltwise_problem problem = op().problem(current.args);
        const auto& [x, y, dst] = problem.tensors;
        if (dst->empty())
            return;
        executor& workers = stream::workers_of(current.on);
        const tiling tiles{problem};
        const work_split split{static_cast<double>(dst->elements()) * element_ns(problem.function.function),
                               tiles.outer.elements() * tiles.down * tiles.across, workers.threads()};
        const std::int64_t bytes = x->bytes() + (problem.has_y ? y->bytes() : 0) + dst->bytes();
        const bool streams =
            bytes > host_.layout.lasting_cache_bytes(workers.threads()) && dst->data != x->data && dst->data != y->data;
        if (current.plan != nullptr)
            *current.plan = core::text("tasks=", split.tasks, " tile=", tiles.piece.rows, 'x', tiles.piece.columns,
                                       " streaming=", streams ? "true" : "false");
        workers.for_each(split.tasks, split.units,
                         [&](const work_item& item) { run(problem, tiles, split.part(item), streams); });
    }

private:
    void run(const core::eltwise_problem& problem, const tiling& tiles, core::range own, bool streams) const {
        tile_mapper mapper{host_.instructions, problem.function, problem.has_y, streams};
        for (std::int64_t index = own.begin; index < own.end; ++index) {
            const auto offsets = tiles.outer.offsets(index / tiles.across / tiles.down);
            const std::int64_t row = index / tiles.across % tiles.down * tiles.piece.rows;
            const std::int64_t column = index % tiles.across * tiles.piece.columns;
            const auto at = [&](role which) {
                return tile::of(*problem.tensors[which], offsets[which], tiles.rows.strides[which],
                                tiles.columns.strides[which])
                    .from(row, column);
            };
            mapper.map({at(role::x), at(role::y), at(role::output)},
                       tiles.piece.within({tiles.rows.size, tiles.columns.size}, row, column));
        }
        if (streams)
            tile_mover{host_.instructions}.finish_streaming();
    }

    machine host_;
};

} // namespace

std::unique_ptr<core::primitive> make_eltwise(operation_ptr op, const machine& host) {
    return std::make_unique<eltwise>(std::move(op), host);
}

} // namespace primlet::cpu
