// The AMX kernel for a K of a few steps. See matrix_kernels.
#pragma once

#include "cpu/gemm/tier/x86/amx_edges.hpp"

namespace primlet::cpu::gemm::PRIMLET_TIER {

/// A load waits until a register's store has left the queue, behind all the stores to dst before it. So a tile is
/// stored before the previous one is finished, and two buffers take turns.
template <operands Types>
[[gnu::flatten, gnu::noinline]] void multiply_small_k(const matrix_args& args) {
    const tile_args& corner = args.corner;
    const std::int64_t tail_rows = rows_in_tail<Types>(args);
    const bool pads = args.steps > 0 && tail_rows > 0;
    const auto panel_at = [&](std::int64_t column) {
        return corner.b.data + column / tile_side * corner.b.panel_stride;
    };
    for (std::int64_t column = 0; pads && column < args.width; column += tile_side) {
        const std::int64_t width = smaller(args.width - column, tile_side);
        pad_tail(panel_at(column) + args.steps * width * register_row_bytes, tail_rows, width,
                 args.workspace + column * register_row_bytes);
    }

    const register_shapes earlier =
        claim_registers(args.rows, args.steps > 0 ? register_row_bytes : tail_rows * word_bytes);
    alignas(cache_line) tile_sums sums[2];
    finished_tile waiting{};
    for (std::int64_t row = 0, height = 0; row < args.rows; row += height) {
        height = height_of_next(args.rows - row);
        for (std::int64_t column = 0; column < args.width; column += tile_side) {
            const std::int64_t width = smaller(args.width - column, tile_side);
            matrix_tile<Types, kept::both> tile{height, width, corner.a_stride};
            tile.start(nullptr);
            for (std::int64_t step = 0; step < args.steps; ++step)
                tile.add_step(corner.a + row * corner.a_stride + step * register_row_bytes,
                              panel_at(column) + step * width * register_row_bytes);
            if (tail_rows > 0)
                tile.add_step(corner.a + row * corner.a_stride + args.steps * register_row_bytes,
                              pads ? args.workspace + column * register_row_bytes : panel_at(column));
            float* const own = sums[waiting.sums == sums[0] ? 1 : 0];
            tile.store(own);

            if (args.prefetches_dst && column < args.dst_columns)
                prefetch_tile<true>(args, row, height, column, width);
            if (waiting.rows > 0)
                args.finish(args.context, waiting);
            waiting = {own, width, row, height, corner.fused.column + column, false};
        }
    }
    return_registers(earlier);
    args.finish(args.context, waiting);
}

} // namespace primlet::cpu::gemm::PRIMLET_TIER
