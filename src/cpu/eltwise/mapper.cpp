#include "cpu/eltwise/mapper.hpp"

#include "core/arithmetic.hpp"
#include "core/ops/post_ops.hpp"

namespace primlet::cpu::eltwise {
namespace {

constexpr int output = 2;

bool is_dense(const tile& matrix) { return matrix.column_stride == 1 || matrix.column_stride == 0; }

tile_mapper::tiles all_from(const tile_mapper::tiles& all, std::int64_t row, std::int64_t column) {
    return {all[0].from(row, column), all[1].from(row, column), all[2].from(row, column)};
}

} // namespace

void tile_mapper::map(const tiles& all, tile_size size) {
    const bool suits_kernel = (size.rows == 1 && size.columns >= kernels_.unroll) || size.columns >= long_row ||
                              size.columns % kernels_.unroll == 0;
    // Where y is one short row for all, a buffer that repeats it makes one long row of the rest.
    const bool joins_rows = all[1].row_stride == 0 && all[0].row_stride == size.columns &&
                            all[output].row_stride == size.columns && all[output].type != PRIMLET_F32;
    const int least_columns = kernels_.unroll / (core::takes_operand(function_.function) && !joins_rows ? 4 : 1);
    const bool is_direct = size.columns >= least_columns && std::ranges::all_of(all, is_dense);
    if (is_direct && !is_in_place(all) && !(policy_.non_temporal && suits_kernel))
        run_kernel(all, size, false);
    else if (is_direct && suits_kernel)
        map_dense(all, size, policy_.non_temporal);
    else
        map_staged(all, size);
}

void tile_mapper::map_dense(const tiles& all, tile_size size, bool non_temporal) {
    constexpr std::int64_t line = 64;
    const std::int64_t bytes = all[output].type.bytes();
    const std::int64_t before_line = -reinterpret_cast<std::uintptr_t>(all[output].data) % line / bytes;
    non_temporal = non_temporal && (size.rows == 1 || all[output].row_stride * bytes % line == 0) &&
                   (before_line == 0 || size.columns >= long_row);
    const std::int64_t head = non_temporal ? before_line : 0;
    const std::int64_t body = (size.columns - head) & -kernels_.unroll;
    if (head > 0)
        map_staged(all, {size.rows, head});
    run_kernel(all_from(all, 0, head), {size.rows, body}, non_temporal);
    if (head + body < size.columns)
        map_staged(all_from(all, 0, head + body), {size.rows, size.columns - head - body});
}

void tile_mapper::map_staged(const tiles& all, tile_size size) {
    const bool transposes =
        std::ranges::any_of(all, [](const tile& each) { return each.row_stride == 1 && each.column_stride > 1; });
    const std::int64_t least_rows = transposes ? std::min<std::int64_t>(size.rows, 32) : 1;
    const std::int64_t columns = std::min(size.columns, buffer_floats / least_rows / 64 * 64);
    for_each_piece(
        size, {buffer_floats / columns, columns},
        [&](std::int64_t row, std::int64_t column, tile_size piece) { map_piece(all_from(all, row, column), piece); });
}

/// The kernel takes the piece as one row. A tensor that is not already one goes through a buffer.
void tile_mapper::map_piece(const tiles& all, tile_size size) {
    const std::int64_t count = size.rows * size.columns;
    const bool may_overlap = count >= kernels_.unroll && !is_in_place(all);
    const std::int64_t padded = may_overlap ? count : core::round_up(count, kernels_.unroll);
    tiles joined = all;
    for (int role = 0; role <= output; ++role) {
        const tile& own = all[role];
        if (!is_used(role) || (padded == count && is_dense(own) &&
                               (size.rows == 1 || own.row_stride == own.column_stride * size.columns)))
            continue;
        buffer& staged = buffers_[role];
        joined[role] = tile::of(staged.values.data(), size.columns);
        const bool is_held = own.row_stride == 0 && size.rows > 1 && staged.source == own.data &&
                             staged.size.columns == size.columns && staged.size.rows >= size.rows;
        if (role == output || is_held)
            continue;
        mover_.move(own, joined[role], size);
        std::fill(staged.values.begin() + count, staged.values.begin() + padded, 1.0F); // Subnormals would be slow.
        staged.source = own.data;
        staged.size = size;
    }
    const bool is_direct = joined[output].data == all[output].data;
    run_kernel(joined, {1, padded},
               policy_.non_temporal && is_direct && count % kernels_.unroll == 0 &&
                   reinterpret_cast<std::uintptr_t>(all[output].data) % 64 == 0);
    if (!is_direct)
        mover_.move(joined[output], all[output], size);
}

void tile_mapper::run_kernel(const tiles& all, tile_size size, bool non_temporal) const {
    // A prefetch reaches past the tile, so it suits a long contiguous part of a tensor, and no buffer.
    const auto is_contiguous = [&](const tile& each) {
        return each.column_stride == 1 && (size.rows == 1 || each.row_stride == size.columns) &&
               size.rows * size.columns > buffer_floats;
    };
    // Where the hardware starts anew on each page, a long function's arithmetic and its loads would take turns. From L3
    // it is the stores that wait. One stream gains nothing over a prefetcher that crosses pages.
    const bool prefetches = policy_.prefetch == prefetching::four_streams;
    const bool from_memory = policy_.level == cache_level::memory;
    kernels_.map({.function = function_,
                  .has_y = has_y_,
                  .x = all[0].as_float_rows(),
                  .y = all[has_y_ ? 1 : 0].as_float_rows(),
                  .output = all[output].as_float_rows(),
                  .rows = size.rows,
                  .columns = size.columns,
                  .non_temporal = non_temporal,
                  .prefetches_x = prefetches && from_memory && is_contiguous(all[0]),
                  .prefetches_y = prefetches && from_memory && has_y_ && is_contiguous(all[1]),
                  .prefetches_output = prefetches && !from_memory && !is_in_place(all) && is_contiguous(all[output])});
}

} // namespace primlet::cpu::eltwise
