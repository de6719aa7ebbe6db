// The gather driver: checks the indices, and moves each row with tile_mover.
#include "cpu/primitive.hpp"

#include "core/ops/gather.hpp"
#include "cpu/convert/tile_mover.hpp"
#include "cpu/indices.hpp"

namespace primlet::cpu {
namespace {

/// A row of the table as a stack of matrices, each cut across so that a few long rows still fill the threads.
class row_gatherer {
public:
    row_gatherer(const core::gather_problem& problem, const isa& set)
        : problem_(problem), mover_(set), outer_(problem.row), columns_(outer_.take_innermost()),
          rows_(outer_.take_innermost()), picks_outer_(problem.picks), picks_(picks_outer_.take_innermost()),
          across_(core::ceil_div(columns_.size, piece_columns)), row_pieces_(outer_.elements() * across_) {}

    /// A piece is a part of one row, for a run of indices.
    [[nodiscard]] std::int64_t pieces() const { return picks_outer_.elements() * runs() * row_pieces_; }

    void run(std::int64_t piece) const {
        const std::int64_t first = piece / row_pieces_ % runs() * run_length();
        const std::int64_t end = std::min(first + run_length(), picks_.size);
        const std::int64_t column = piece % across_ * piece_columns;
        const auto pick = picks_outer_.offsets(piece / row_pieces_ / runs());
        const auto part = outer_.offsets(piece % row_pieces_ / across_);
        const tile_size size{rows_.size, std::min(piece_columns, columns_.size - column)};
        const tile from = tile::of(problem_.table, part[0], rows_.strides[0], columns_.strides[0]).from(0, column);
        const tile to =
            tile::of(problem_.dst, pick[1] + part[1], rows_.strides[1], columns_.strides[1]).from(0, column);

        const std::int64_t table_step = problem_.table.strides[0] * from.type.bytes();
        const std::int64_t dst_step = picks_.strides[1] * to.type.bytes();
        const auto source = [&](std::int64_t index) {
            return from.data + read_index(problem_.indices, pick[0] + index * picks_.strides[0]) * table_step;
        };
        const bool is_copy = from.type == to.type && size.rows == 1 &&
                             (size.columns == 1 || (from.column_stride == 1 && to.column_stride == 1));
        const std::int64_t bytes = size.columns * from.type.bytes();
        for (std::int64_t index = first; index < end; ++index) {
            // No prefetcher can guess where a row starts, but one follows the rest of it.
            for (std::int64_t line = 0; index + 4 < end && line < std::min<std::int64_t>(bytes, 256); line += 64)
                __builtin_prefetch(source(index + 4) + line);
            if (is_copy)
                std::memcpy(to.data + index * dst_step, source(index), bytes);
            else
                mover_.move({source(index), from.type, from.row_stride, from.column_stride},
                            {to.data + index * dst_step, to.type, to.row_stride, to.column_stride}, size);
        }
    }

private:
    static constexpr std::int64_t piece_columns = 16384;

    [[nodiscard]] std::int64_t run_length() const {
        return core::ceil_div(piece_columns, rows_.size * columns_.size + 16);
    }
    [[nodiscard]] std::int64_t runs() const { return core::ceil_div(picks_.size, run_length()); }

    const core::gather_problem& problem_;
    tile_mover mover_;
    core::shared_axes<2> outer_;
    core::shared_axis<2> columns_;
    core::shared_axis<2> rows_;
    core::shared_axes<2> picks_outer_;
    core::shared_axis<2> picks_;
    std::int64_t across_;
    std::int64_t row_pieces_;
};

class gather final : public core::primitive_for<core::gather> {
public:
    gather(operation_ptr described, const machine& host) : primitive_for(std::move(described)), host_(host) {}

    [[nodiscard]] std::string implementation() const override {
        return core::text("rows:", host_.instructions.tier_name());
    }

    [[nodiscard]] std::size_t scratch_bound(const core::signature& /*largest*/, int /*threads*/) const override {
        return 0;
    }

    void execute(const core::call& current) const override {
        const core::gather_problem problem = op().problem(current.args);
        check_indices({PRIMLET_ARG_INDICES}, problem.indices, problem.table.shape[0], "for the table's rows");
        if (problem.dst.empty())
            return;
        executor& workers = stream::workers_of(current.on);
        const row_gatherer work{problem, host_.instructions};
        const double work_ns =
            static_cast<double>(problem.dst.bytes()) * 0.05 + static_cast<double>(problem.indices.elements()) * 4;
        const work_split split{work_ns, work.pieces(), workers.threads()};
        if (current.plan != nullptr)
            *current.plan = core::text("tasks=", split.tasks);
        workers.for_each(split.tasks, split.units, [&](const work_item& item) {
            for (auto [piece, end] = split.part(item); piece < end; ++piece)
                work.run(piece);
        });
    }

private:
    machine host_;
};

} // namespace

std::unique_ptr<core::primitive> make_gather(operation_ptr op, const machine& host) {
    return std::make_unique<gather>(std::move(op), host);
}

} // namespace primlet::cpu
