// The inner loops that the strategies for vector units share.
#pragma once

#include "cpu/gemm/block.hpp"

namespace primlet::cpu::gemm {

/// Calls visit(tile, row, height) for tiles of nearly equal height, so that none is left with too few sums to keep the
/// multipliers busy.
template <class Visit>
void for_each_tile(std::int64_t rows, std::int64_t tiles, Visit visit) {
    const std::int64_t short_height = tiles == 1 ? rows : rows / tiles;
    const std::int64_t taller_tiles = rows - short_height * tiles;
    for (std::int64_t tile = 0, row = 0; tile < tiles; ++tile) {
        const std::int64_t height = short_height + (tile < taller_tiles ? 1 : 0);
        visit(tile, row, height);
        row += height;
    }
}

/// The width of the widest tile, up to `widest`, that fits at this column.
std::int64_t strip_width(const block& own, std::int64_t column, std::int64_t widest);

/// The tiles of one width, down one strip of staged weights, for the block's present piece of K.
class strip {
public:
    strip() = default; // NOLINT(*-member-init): clearing the arguments takes as long as a small tile
    strip(block& own, std::int64_t column, std::int64_t width);

    [[nodiscard]] std::int64_t tallest() const { return tallest_; }
    [[nodiscard]] std::int64_t tiles() const {
        const std::int64_t rows = own_->place.rows.size();
        return rows <= tallest_ ? 1 : core::ceil_div(rows, tallest_);
    }

    void multiply_tile(std::int64_t row, std::int64_t height) {
        own_->bind_tile(row, width_, args);
        if (stores_dst_)
            args.c = reinterpret_cast<float*>(own_->output.dst_at(row, args.fused.column));
        args.groups.rows = static_cast<int>(height);
        by_rows_[std::min<std::int64_t>(height, max_tile_rows)](args);
        if (stores_dst_ || !own_->ends_chunk())
            return;
        if (args.depth == 0 && args.groups.length != 0) // There was no group to write the sums.
            std::fill_n(args.c, height * width_, 0.0F);
        own_->finish({args.c, width_, row, height, args.fused.column, args.fused.terms != nullptr});
    }

    tile_args args;

private:
    block* own_;
    const microkernel* by_rows_;
    std::int64_t width_;
    std::int64_t tallest_;
    bool stores_dst_;
};

struct strip_options {
    std::int64_t widest; ///< In columns.
    prefetching own_weights = prefetching::one_stream;
    bool prefetches_scales = false;
};

/// The usual loop nest: each strip's weights stay in L1 or L2 while the tiles pass down it, and the block's rows of src
/// stay in L2 while the strips pass. It stages each strip, unless the plan stages the whole block.
void multiply_strips(block& own, const strip_options& options);

/// One or two rows span several strips, which gives them enough independent sums.
inline std::int64_t widest_tile(const block& own) {
    const job& work = own.place.work;
    const std::int64_t rows = own.place.rows.size();
    return std::max<std::int64_t>(rows <= max_tile_rows ? work.micro.tiles->widest[rows] * work.how.lanes : 0,
                                  work.micro.nr);
}

} // namespace primlet::cpu::gemm
