// The gather driver. It checks the indices, and then copies each row, or converts or dequantises it.
#include "cpu/primitive.hpp"

#include "core/ops/gather.hpp"
#include "cpu/blocks/dequantizer.hpp"
#include "cpu/convert/row_copy.hpp"
#include "cpu/indices.hpp"
#include "cpu/runtime/memory_policy.hpp"

namespace primlet::cpu::gather {
namespace {

/// Treats a row of the table as a stack of matrices, and cuts each across so that a few long rows still fill the
/// threads.
class row_gatherer {
public:
    row_gatherer(const core::gather_problem& problem, const machine& host)
        : problem_(problem), mover_(host.instructions), dequantizer_(host.instructions),
          is_cached_(memory_policy{host, 1, {.bytes = static_cast<std::int64_t>(problem.table.bytes())}}.level ==
                     cache_level::l2),
          outer_(problem.row), columns_(outer_.take_innermost()), rows_(outer_.take_innermost()),
          outer_indices_(problem.picks), indices_(outer_indices_.take_innermost()), piece_columns_(even_columns()),
          piece_indices_(core::ceil_div(piece_elements, rows_.size * piece_columns_ + 16)),
          across_(core::ceil_div(columns_.size, piece_columns_)), row_pieces_(outer_.elements() * across_) {}

    /// A piece is one part of a row, for a range of indices.
    [[nodiscard]] std::int64_t pieces() const { return outer_indices_.elements() * index_pieces() * row_pieces_; }

    void run(std::int64_t piece) const {
        const std::int64_t first = piece % index_pieces() * piece_indices_;
        const std::int64_t count = std::min(piece_indices_, indices_.size - first);
        const std::int64_t row_piece = piece / index_pieces() % row_pieces_;
        const std::int64_t column = row_piece % across_ * piece_columns_;
        const auto index_offsets = outer_indices_.offsets(piece / index_pieces() / row_pieces_);
        const auto part = outer_.offsets(row_piece / across_);
        const tile_size size{rows_.size, std::min(piece_columns_, columns_.size - column)};
        const tile from = tile::of(problem_.table, part[0], rows_.strides[0], columns_.strides[0]).from(0, column);
        const tile to =
            tile::of(problem_.dst, index_offsets[1] + part[1], rows_.strides[1], columns_.strides[1]).from(0, column);

        const auto for_each_row = [&](auto move) {
            const std::int64_t offset = index_offsets[0] + first * indices_.strides[0];
            const tile start = to.moved(first * indices_.strides[1]);
            if (problem_.indices.type == PRIMLET_S32)
                move_rows(reinterpret_cast<const std::int32_t*>(problem_.indices.data) + offset, count, from, start,
                          move);
            else
                move_rows(reinterpret_cast<const std::int64_t*>(problem_.indices.data) + offset, count, from, start,
                          move);
        };
        if (is_byte_copy(from, to, size))
            return with_copy_of(size.columns * from.type.bytes(), for_each_row);
        for_each_row([&](std::byte* target, std::byte* source) {
            const tile row{source, from.type, from.row_stride, from.column_stride};
            const tile place{target, to.type, to.row_stride, to.column_stride};
            from.type.has_blocks() ? dequantizer_.move(row, place, size) : mover_.move(row, place, size);
        });
    }

private:
    static constexpr std::int64_t piece_elements = 16384;

    /// A piece of a strided row is so narrow that its cache lines stay in cache for the next rows.
    [[nodiscard]] std::int64_t most_columns() const {
        if (std::abs(columns_.strides[0]) <= 1)
            return piece_elements;
        return rows_alias(128, columns_.strides[0] * problem_.table.type.bytes()) ? 64 : 128;
    }

    /// Tasks get equal numbers of pieces, so a short last one would leave a task idle.
    [[nodiscard]] std::int64_t even_columns() const {
        const std::int64_t across = core::ceil_div(columns_.size, most_columns());
        const int unit = std::max(problem_.table.type.block_elements(), 16);
        return std::min(columns_.size, core::round_up(core::ceil_div(columns_.size, across), unit));
    }

    template <class Index, class Move>
    void move_rows(const Index* indices, std::int64_t count, const tile from, const tile to, Move move) const {
        const std::int64_t index_stride = indices_.strides[0];
        const std::int64_t row_stride = problem_.table.strides[0];
        const std::int64_t table_stride = from.type.bytes_of(std::abs(row_stride)) * (row_stride < 0 ? -1 : 1);
        const std::int64_t dst_stride = indices_.strides[1] * to.type.bytes();
        // No hardware prefetcher can guess where a row starts, but it follows the rest of the row.
        const std::int64_t prefetched =
            is_cached_ || from.column_stride > 1 ? 0 : std::min<std::int64_t>(from.type.bytes_of(piece_columns_), 256);
        for (std::int64_t row = 0; row < count; ++row) {
            for (std::int64_t line = 0; line < prefetched && row + 4 < count; line += 64)
                __builtin_prefetch(from.data + indices[(row + 4) * index_stride] * table_stride + line);
            move(to.data + row * dst_stride, from.data + indices[row * index_stride] * table_stride);
        }
    }

    [[nodiscard]] std::int64_t index_pieces() const { return core::ceil_div(indices_.size, piece_indices_); }

    const core::gather_problem& problem_;
    tile_mover mover_;
    blocks::dequantizer dequantizer_;
    bool is_cached_; ///< The table fits each core's L2.

    core::shared_axes<2> outer_;
    core::shared_axis<2> columns_;
    core::shared_axis<2> rows_;
    core::shared_axes<2> outer_indices_;
    core::shared_axis<2> indices_;
    std::int64_t piece_columns_;
    std::int64_t piece_indices_;
    std::int64_t across_;
    std::int64_t row_pieces_;
};

class primitive final : public core::primitive_for<core::gather> {
public:
    primitive(operation_ptr described, const machine& host) : primitive_for(std::move(described)), host_(host) {}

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
} // namespace primlet::cpu::gather

namespace primlet::cpu {

std::unique_ptr<core::primitive> make_gather(operation_ptr op, const machine& host) {
    return std::make_unique<gather::primitive>(std::move(op), host);
}

} // namespace primlet::cpu
