// What the strategies for a matrix unit share.
#pragma once

#include "cpu/gemm/block.hpp"
#include "cpu/gemm/strategy/block_sizes.hpp"
#include "cpu/runtime/aliasing.hpp"

namespace primlet::cpu::gemm {

/// Whether a copy of src, whose rows each start a line and do not alias, is worth making for so many columns.
inline bool should_align_src(const job& work, std::int64_t served_columns) {
    const row_source::placement& rows = work.source.rows;
    return served_columns >= 128 &&
           (!rows.starts_lines || rows_alias(std::min<std::int64_t>(work.m, work.micro.mr), rows.stride));
}

/// As in the streamed strategy, a few rows take plain weights in bands, along their whole rows.
inline bool takes_bands(const job& work) {
    const std::int64_t most_tiles = work.how.splits() ? 1 : 2;
    return (can_read_plain_weights(work) || can_pack_bands(work)) && work.m <= most_tiles * work.micro.mr &&
           work.n >= least_band_columns;
}

inline bool fits_l2(const job& work, const thread_grid& grid) {
    return work.working_set(grid.cell_rows, grid.cell_strips * work.micro.nr) <= work.l2_bytes();
}

/// The arguments for the staged weights from this column on, with nothing to prefetch. They refer to `corner`.
inline matrix_args matrix_call(block& own, std::int64_t column, std::int64_t width, tile_args& corner) {
    const job& work = own.place.work;
    own.weights.bind(column, width, corner);
    corner.fused = {own.ends_only_chunk() ? own.output.terms_for_matrix_unit() : nullptr, 0,
                    column - own.place.columns.begin, work.problem.dst.type == PRIMLET_BF16};
    own.bind_tile(0, width, corner);
    corner.c = own.ends_chunk() ? nullptr : corner.c;
    const bool writes_dst = corner.fused.terms != nullptr;
    return {
        .corner = corner,
        .rows = own.place.rows.size(),
        .width = width,
        .steps = own.depth().size() * work.how.src_bytes() / register_row_bytes,
        .in_l1 = {},
        .workspace = own.place.at<std::byte>(own.place.planned.places.strategy),
        .dst_columns = writes_dst ? corner.columns : 0,
        .dst = {writes_dst ? own.output.dst_at(0, corner.fused.column) : nullptr, work.problem.dst.row_stride},
        .prefetches_dst = false,
        .finish = [](const void* self, const finished_tile& done) { static_cast<const block*>(self)->finish(done); },
        .context = &own,
        .next = {}};
}

} // namespace primlet::cpu::gemm
