// The scatter driver. It checks the slots, and then copies each row, or converts or quantises it. Batches of indices
// follow each other and tasks share each batch, so of repeated slots the last wins.
#include "cpu/primitive.hpp"

#include "cpu/convert/row_copy.hpp"
#include "cpu/scatter/slot_batch.hpp"
#include "cpu/scatter/vector_quantizer.hpp"

namespace primlet::cpu::scatter {
namespace {

/// Treats a row as a stack of matrices, and cuts those into parts, so that a few long rows still fill the threads.
class row_scatterer {
public:
    row_scatterer(const core::scatter_problem& problem, const isa& set)
        : problem_(problem), set_(set), outer_(problem.row), rows_(outer_.take_innermost()), part_(largest_part()),
          down_(core::ceil_div(rows_.size, part_.rows)), across_(core::ceil_div(problem.columns.size, part_.columns)) {}

    /// A piece is one part of one row.
    [[nodiscard]] std::int64_t pieces(const slot_batch& batch) const {
        return outer_.elements() * down_ * across_ * batch.size();
    }

    void run(const slot_batch& batch, core::range pieces) const {
        for (std::int64_t piece = pieces.begin; piece < pieces.end;) {
            const std::int64_t first = piece % batch.size();
            const std::int64_t count = std::min(batch.size() - first, pieces.end - piece);
            move_part(piece / batch.size(), batch, {first, first + count});
            piece += count;
        }
    }

private:
    static constexpr std::int64_t part_elements = 16384;

    /// Elements that share a scale stay in one part.
    [[nodiscard]] tile_size largest_part() const {
        const std::int64_t columns = problem_.columns.size;
        if (problem_.scales == nullptr)
            return {core::ceil_div(part_elements, columns), part_elements};
        return {std::clamp<std::int64_t>(vector_quantizer::most_elements / columns, 1, vector_quantizer::most_vectors),
                columns};
    }

    void move_part(std::int64_t part, const slot_batch& batch, core::range indices) const {
        const core::shared_axis<3>& columns = problem_.columns;
        const std::int64_t row = part / across_ % down_ * part_.rows;
        const std::int64_t column = part % across_ * part_.columns;
        const tile_size size = part_.within({rows_.size, columns.size}, row, column);
        const auto offsets = outer_.offsets(part / across_ / down_);
        const auto part_of = [&](const core::tensor& whole, int role) {
            return tile::of(whole, offsets[role], rows_.strides[role], columns.strides[role]).from(row, column);
        };
        const tile from = part_of(problem_.src, 0);
        const tile to = part_of(problem_.dst, 1);

        // Calls move(source, target, the offset of the target's scales) for each row that is not skipped.
        const auto for_each_row = [&](auto move) {
            const auto pick_offsets = offsets_along(problem_.picks);
            const auto slot_offsets = offsets_along(problem_.slots);
            const std::int64_t src_bytes = from.type.bytes();
            const std::int64_t dst_bytes = to.type.bytes();
            tile source = from;
            tile target = to;
            for (auto [index, end] = indices; index < end; ++index)
                if (const std::int64_t slot = batch[index]; slot != slot_batch::skipped) {
                    const auto place = slot_offsets(slot);
                    source.data = from.data + pick_offsets(batch.first() + index)[1] * src_bytes;
                    target.data = to.data + place[0] * dst_bytes;
                    move(source, target, place[1]);
                }
        };
        if (problem_.scales != nullptr) {
            vector_quantizer quantizer{set_, to.type, problem_.finds_scales};
            const tile scales = part_of(*problem_.scales, 2).transposed();
            for_each_row([&](const tile& source, const tile& target, std::int64_t scales_offset) {
                quantizer.move(source, target, scales.moved(scales_offset), size);
            });
        } else if (is_byte_copy(from, to, size)) {
            with_copy_of(size.columns * to.type.bytes(), [&](auto copy) {
                for_each_row(
                    [&](const tile& source, const tile& target, std::int64_t) { copy(target.data, source.data); });
            });
        } else {
            const tile_mover mover{set_};
            for_each_row(
                [&](const tile& source, const tile& target, std::int64_t) { mover.move(source, target, size); });
        }
    }

    const core::scatter_problem& problem_;
    const isa& set_;
    core::shared_axes<3> outer_;
    core::shared_axis<3> rows_;
    tile_size part_;
    std::int64_t down_;
    std::int64_t across_;
};

class primitive final : public core::primitive_for<core::scatter> {
public:
    primitive(operation_ptr described, const machine& host) : primitive_for(std::move(described)), host_(host) {}

    [[nodiscard]] std::string implementation() const override {
        return core::text("rows:", host_.instructions.tier_name());
    }

    [[nodiscard]] std::size_t scratch_bound(const core::signature& /*largest*/, int /*threads*/) const override {
        return 0;
    }

    void execute(const core::call& current) const override {
        const core::scatter_problem problem = op().problem(current.args);
        check_indices({PRIMLET_ARG_INDICES}, problem.indices, problem.slots.elements(), "for dst's slots",
                      slot_batch::skipped);
        if (problem.src.empty() || problem.dst.empty())
            return;
        executor& workers = stream::workers_of(current.on);
        const row_scatterer work{problem, host_.instructions};
        const double row_ns = static_cast<double>(problem.row.elements() * problem.columns.size) *
                              (problem.scales != nullptr ? 0.25 : 0.05 * problem.src.type.bytes());
        for (std::int64_t first = 0; first < problem.indices.elements(); first += slot_batch::capacity) {
            slot_batch batch{problem, first};
            const work_split split{row_ns * static_cast<double>(batch.size()), work.pieces(batch), workers.threads()};
            if (split.tasks > 1)
                batch.skip_overwritten();
            if (current.plan != nullptr && first == 0)
                *current.plan = core::text("tasks=", split.tasks);
            workers.for_each(split.tasks, split.units,
                             [&](const work_item& item) { work.run(batch, split.part(item)); });
        }
    }

private:
    machine host_;
};

} // namespace
} // namespace primlet::cpu::scatter

namespace primlet::cpu {

std::unique_ptr<core::primitive> make_scatter(operation_ptr op, const machine& host) {
    return std::make_unique<scatter::primitive>(std::move(op), host);
}

} // namespace primlet::cpu
