// The gather driver: checks the indices, and moves each row with tile_mover.
#include "cpu/primitive.hpp"

#include "core/ops/gather.hpp"
#include "cpu/convert/tile_mover.hpp"
#include "cpu/indices.hpp"

namespace primlet::cpu {
namespace {

/// Calls visit(copy), where copy(to, from) moves that many bytes. A short row takes two moves that may overlap.
template <std::int64_t Part = 32, class Visit>
void with_copy_of(std::int64_t bytes, Visit visit) {
    if (bytes > 2 * Part)
        visit([=](std::byte* to, const std::byte* from) { std::memcpy(to, from, bytes); });
    else if (bytes >= Part)
        visit([=](std::byte* to, const std::byte* from) {
            std::memcpy(to, from, Part);
            std::memcpy(to + bytes - Part, from + bytes - Part, Part);
        });
    else if constexpr (Part > 1)
        with_copy_of<Part / 2>(bytes, visit);
}

/// A row of the table as a stack of matrices, each cut across so that a few long rows still fill the threads.
class row_gatherer {
public:
    row_gatherer(const core::gather_problem& problem, const machine& host)
        : problem_(problem), mover_(host.instructions), memcpy_minds_alignment_(host.layout.memcpy_minds_alignment),
          outer_(problem.row), columns_(outer_.take_innermost()), rows_(outer_.take_innermost()),
          picks_outer_(problem.picks), picks_(picks_outer_.take_innermost()), piece_columns_(even_columns()),
          run_length_(core::ceil_div(piece_elements, rows_.size * piece_columns_ + 16)),
          across_(core::ceil_div(columns_.size, piece_columns_)), row_pieces_(outer_.elements() * across_) {}

    /// A piece is a part of one row, for a run of indices.
    [[nodiscard]] std::int64_t pieces() const { return picks_outer_.elements() * runs() * row_pieces_; }

    void run(std::int64_t piece) const {
        const std::int64_t first = piece % runs() * run_length_;
        const std::int64_t count = std::min(run_length_, picks_.size - first);
        const std::int64_t row_piece = piece / runs() % row_pieces_;
        const std::int64_t column = row_piece % across_ * piece_columns_;
        const auto pick = picks_outer_.offsets(piece / runs() / row_pieces_);
        const auto part = outer_.offsets(row_piece / across_);
        const tile_size size{rows_.size, std::min(piece_columns_, columns_.size - column)};
        tile from = tile::of(problem_.table, part[0], rows_.strides[0], columns_.strides[0]).from(0, column);
        const tile to =
            tile::of(problem_.dst, pick[1] + part[1], rows_.strides[1], columns_.strides[1]).from(0, column);

        const std::int64_t bytes = size.columns * from.type.bytes();
        std::int64_t table_stride = problem_.table.strides[0];

        // Strided rows that are picked again and again are made dense once.
        alignas(64) std::array<std::byte, dense_bytes> dense;
        if (const std::int64_t entries = problem_.table.shape[0];
            from.column_stride > 1 && size.rows == 1 && entries <= count && entries * bytes <= std::ssize(dense)) {
            const tile copy{dense.data(), from.type, size.columns, 1};
            mover_.move({from.data, from.type, table_stride, from.column_stride}, copy, {entries, size.columns});
            from = copy;
            table_stride = size.columns;
        }
        const auto for_each_row = [&](auto move) {
            const std::int64_t offset = pick[0] + first * picks_.strides[0];
            const tile start = to.moved(first * picks_.strides[1]);
            if (problem_.indices.type == PRIMLET_S32)
                move_rows(reinterpret_cast<const std::int32_t*>(problem_.indices.data) + offset, count, from,
                          table_stride, start, move);
            else
                move_rows(reinterpret_cast<const std::int64_t*>(problem_.indices.data) + offset, count, from,
                          table_stride, start, move);
        };
        const bool suits_memcpy = bytes < 4096 || !memcpy_minds_alignment_ ||
                                  (table_stride | picks_.strides[1]) * from.type.bytes() % 32 == 0;
        if (from.type == to.type && size.rows == 1 && suits_memcpy &&
            (size.columns == 1 || (from.column_stride == 1 && to.column_stride == 1)))
            return with_copy_of(bytes, for_each_row);
        for_each_row([&](std::byte* target, std::byte* source) {
            mover_.move({source, from.type, from.row_stride, from.column_stride},
                        {target, to.type, to.row_stride, to.column_stride}, size);
        });
    }

private:
    static constexpr std::int64_t piece_elements = 16384;
    static constexpr std::int64_t dense_bytes = 16384;
    static constexpr std::int64_t strided_columns = 256; ///< Their lines stay in L1.

    /// A piece of a strided row is narrow enough for a dense copy, if that is used often. Otherwise its lines stay in
    /// cache for the next rows, and fewer do if they crowd a few sets.
    [[nodiscard]] std::int64_t most_columns() const {
        const std::int64_t stride = std::abs(columns_.strides[0]);
        const std::int64_t entries = problem_.table.shape[0];
        const std::int64_t bytes = problem_.table.type.bytes();
        if (stride <= 1)
            return piece_elements;
        const std::int64_t fitting = dense_bytes / (entries * bytes) & -16;
        if (picks_.size >= 2 * entries && fitting >= 32)
            return std::min(fitting, strided_columns);
        return std::clamp(dense_bytes / (stride * bytes & -stride * bytes), strided_columns / 4, strided_columns);
    }

    /// Tasks get equal numbers of pieces, so a short last one would leave a task idle.
    [[nodiscard]] std::int64_t even_columns() const {
        const std::int64_t across = core::ceil_div(columns_.size, most_columns());
        return std::min(columns_.size, core::round_up(core::ceil_div(columns_.size, across), 16));
    }

    template <class Index, class Move>
    void move_rows(const Index* indices, std::int64_t count, const tile from, std::int64_t table_stride, const tile to,
                   Move move) const {
        const std::int64_t index_step = picks_.strides[0];
        const std::int64_t table_step = table_stride * from.type.bytes();
        const std::int64_t dst_step = picks_.strides[1] * to.type.bytes();
        // No prefetcher can guess where a row starts, but one follows the rest of it. A small table is in cache.
        const std::int64_t fetched = problem_.table.bytes() < 1 << 20 || from.column_stride > 1
                                         ? 0
                                         : std::min<std::int64_t>(piece_columns_ * from.type.bytes(), 256);
        for (std::int64_t row = 0; row < count; ++row) {
            for (std::int64_t line = 0; line < fetched && row + 4 < count; line += 64)
                __builtin_prefetch(from.data + indices[(row + 4) * index_step] * table_step + line);
            move(to.data + row * dst_step, from.data + indices[row * index_step] * table_step);
        }
    }

    [[nodiscard]] std::int64_t runs() const { return core::ceil_div(picks_.size, run_length_); }

    const core::gather_problem& problem_;
    tile_mover mover_;
    bool memcpy_minds_alignment_;
    core::shared_axes<2> outer_;
    core::shared_axis<2> columns_;
    core::shared_axis<2> rows_;
    core::shared_axes<2> picks_outer_;
    core::shared_axis<2> picks_;
    std::int64_t piece_columns_;
    std::int64_t run_length_;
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
        const row_gatherer work{problem, host_};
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
