// What the kernels prefetch while they multiply the strip at this column.
#pragma once

#include "cpu/gemm/block.hpp"

namespace primlet::cpu::gemm {

/// Shares the prefetch of the next strip's weights between the tiles of this one.
struct shared_prefetch {
    [[nodiscard]] prefetch_walk for_tile(std::int64_t tile) const {
        if (tile >= tiles)
            return {};
        const std::int64_t offset =
            panel_stride == 0 ? tile * tile_step : tile / 2 * tile_step + tile % 2 * panel_stride;
        return {walk.first + offset, walk.step, walk.count};
    }

    prefetch_walk walk{};
    std::int64_t tile_step = 0;
    std::int64_t tiles = 0;        ///< The first so many take part.
    std::int64_t panel_stride = 0; ///< Unless it is 0, they take two panels in turn.
};

shared_prefetch next_strip(const block& own, std::int64_t column, std::int64_t width, std::int64_t tiles);

/// See group_terms::next_scales. It makes a few rows a fifth faster when their weights come from memory.
prefetch_walk next_scales(const block& own, std::int64_t column, std::int64_t width);

/// The weights that a matrix unit reads next.
prefetch_region next_panels(const block& own, std::int64_t column, std::int64_t width, bool src_stays);

/// How a single tile of rows prefetches its own packed weights.
prefetching single_tile_prefetch(const block& own);

} // namespace primlet::cpu::gemm
