// What the strategies for split operands on a matrix unit share.
#pragma once

#include "cpu/gemm/split_k.hpp"
#include "cpu/gemm/strategy/block_sizes.hpp"
#include "cpu/gemm/strategy/matrix_call.hpp"

namespace primlet::cpu::gemm {

/// The terms of a block's src stay in L2, in up to so many bytes.
inline std::int64_t src_terms_bytes(const job& work) {
    return std::min(work.l2_words / 2, max_src_terms_words) * word_bytes;
}

/// Whether the task's share of the weights ends with this piece, before this column.
inline bool ends_share(const block& own, std::int64_t column) {
    const job& work = own.place.work;
    const thread_grid& grid = own.place.planned.sizes.parts.grid;
    if (column < own.place.columns.end || !own.ends_block())
        return false;
    for (int cell = 1; cell < grid.columns; ++cell)
        if (core::even_part(work.strips(), grid.columns, cell).begin * work.micro.nr == column)
            return true;
    return column >= work.n;
}

/// Where the call after this one starts in the pack. At the end of a task's share it is this call's last panel, which
/// is at hand, since another task's weights would only add to the wait for memory.
inline std::uintptr_t later_weights(const block& own, std::int64_t end) {
    const packed_layout& layout = own.place.work.layout;
    const auto [k, column] = ends_share(own, end) ? block::position{own.depth().begin, (end - 1) & -layout.panel_width}
                                                  : own.weights_after(end);
    return reinterpret_cast<std::uintptr_t>(layout.view(own.weights.packed(), k, column).data);
}

/// A plan whose chunks are longer than the usual ones leaves those to the kernel.
inline matrix_args terms_call(block& own, std::int64_t column, std::int64_t width, tile_args& corner) {
    const job& work = own.place.work;
    const std::int64_t chunk_length = usual_chunk_length(work);
    matrix_args call = matrix_call(own, column, width, corner);
    call.steps = core::ceil_div(own.depth().size(), step_depth);
    call.split = {.products = &work.how.products,
                  .weights_type = work.how.types.weights.id,
                  .later_weights = work.is_packed() ? later_weights(own, column + width) : 0,
                  .chunk_steps = own.place.planned.sizes.chunk_length > chunk_length ? chunk_length / step_depth : 0};
    return call;
}

} // namespace primlet::cpu::gemm
