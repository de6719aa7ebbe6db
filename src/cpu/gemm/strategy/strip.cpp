#include "cpu/gemm/strategy/strip.hpp"

#include "cpu/gemm/strategy/prefetch.hpp"
#include "cpu/runtime/aliasing.hpp"

namespace primlet::cpu::gemm {

using std::int64_t;

int64_t strip_width(const block& own, int64_t column, int64_t widest) {
    const job& work = own.place.work;
    const auto has_tiles = [&](int64_t width) { return work.micro.tiles->tallest[work.how.vectors_in(width)] != 0; };
    for (int64_t width = widest; width > work.layout.panel_width; width /= 2)
        if (column + width <= own.weights.readable_end() && has_tiles(width))
            return width;
    const int64_t width =
        std::min(work.layout.width_at(column), work.how.in_whole_vectors(own.place.columns.end - column));
    return has_tiles(width) ? width : work.how.lanes;
}

strip::strip(block& own, int64_t column, int64_t width) : own_(&own), width_(width) {
    const job& work = own.place.work;
    const tile_set& sizes = *work.micro.tiles;
    by_rows_ = sizes.tiles[work.how.vectors_in(width)];
    tallest_ = std::min<int64_t>(sizes.tallest[work.how.vectors_in(width)], rows_cached(own.src.stride()));

    own.weights.bind(column, width, args);
    args.next_weights = args.groups.next_scales = {};
    args.own_weights = prefetching::one_stream;

    // A micro-kernel that leaves its sums in the buffer reads whole vectors of the terms.
    const int idle_lanes = static_cast<int>(width - args.columns);
    const bool may_store = own.output.microkernel_may_store();
    const bool fuses = sizes.fuses_epilogue && own.ends_only_chunk() && (may_store || idle_lanes == 0);
    const sum_terms* const terms = fuses ? own.output.terms_for_microkernel() : nullptr;
    stores_dst_ = terms != nullptr && may_store;
    args.fused = {terms, 0, column - own.place.columns.begin, stores_dst_ && work.problem.dst.type == PRIMLET_BF16,
                  stores_dst_ ? idle_lanes : 0};
    args.c_stride = stores_dst_ ? work.problem.dst.row_stride : width;
}

void multiply_strips(block& own, const strip_options& options) {
    const block_place& place = own.place;
    for (int64_t column = place.columns.begin, width = 0; column < place.columns.end; column += width) {
        width = strip_width(own, column, options.widest);
        if (!place.planned.sizes.stages_whole_block)
            own.weights.stage(own.depth(), {column, std::min(column + width, place.work.n)});
        strip tiles{own, column, width};
        tiles.args.own_weights = options.own_weights;
        if (options.prefetches_scales)
            tiles.args.groups.next_scales = next_scales(own, column, width);
        const shared_prefetch next = next_strip(own, column, width, tiles.tiles());
        for_each_tile(place.rows.size(), tiles.tiles(), [&](int64_t tile, int64_t row, int64_t height) {
            tiles.args.next_weights = next.for_tile(tile);
            tiles.multiply_tile(row, height);
        });
    }
}

} // namespace primlet::cpu::gemm
