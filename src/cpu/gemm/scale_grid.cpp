#include "cpu/gemm/scale_grid.hpp"

#include "core/arithmetic.hpp"

namespace primlet::cpu::gemm {
namespace {

/// As many of the next indices as have evenly spaced values.
struct segment {
    segment(stepped_range places, std::int64_t done, std::int64_t group, std::int64_t given_stride)
        : count(places.count - done) {
        if (given_stride == 0)
            return;
        const std::int64_t place = places.first + done * places.step;
        offset = (group == 1 ? place : place / group) * given_stride;
        if (group == places.step)
            stride = given_stride;
        else
            count = std::min(count, core::ceil_div(group - place % group, places.step));
    }

    std::int64_t count;
    std::int64_t offset = 0;
    std::int64_t stride = 0;
};

} // namespace

void scale_grid::gather(const tile_mover& mover, stepped_range rows, stepped_range columns, const tile& to) const {
    for (std::int64_t row = 0; row < rows.count;) {
        const segment down{rows, row, group_rows, values.row_stride};
        for (std::int64_t column = 0; column < columns.count;) {
            const segment along{columns, column, group_columns, values.column_stride};
            tile from = values.moved(down.offset + along.offset);
            from.row_stride = down.stride;
            from.column_stride = along.stride;
            mover.move(from, to.from(row, column), {down.count, along.count});
            column += along.count;
        }
        row += down.count;
    }
}

void scale_grid::apply(const tile_mover& mover, arithmetic operation, core::range rows, core::range columns,
                       const tile& to) const {
    if (!*this)
        return;
    constexpr std::int64_t capacity = 1024;
    alignas(64) std::array<float, capacity> floats{};
    const std::int64_t width = std::min(core::round_up(columns.size(), 16), capacity);
    const tile gathered = tile::of(floats.data(), width);
    for_each_piece({rows.size(), columns.size()}, {capacity / width, width},
                   [&](std::int64_t row, std::int64_t column, tile_size piece) {
                       gather(mover, {rows.begin + row, piece.rows}, {columns.begin + column, piece.columns}, gathered);
                       mover.combine(to.from(row, column), operation, gathered, piece);
                   });
}

} // namespace primlet::cpu::gemm
