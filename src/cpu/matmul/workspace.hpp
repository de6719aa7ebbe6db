// How a block is cut, and where it keeps its copies and unfinished sums.
#pragma once

#include "cpu/matmul/packing.hpp"

namespace primlet::cpu {

/// Floats are summed along K in stretches of at most this length, whose totals are then added, so that a long sum does
/// not stall.
constexpr std::int64_t longest_stretch = 16384;

constexpr std::int64_t page_bytes = 4096;

struct blocking {
    std::int64_t mc; ///< No block has more rows,
    std::int64_t nc; ///< or more columns.
    std::int64_t kc;
    std::int64_t stretch;
    bool shares_depth; ///< Each stretch is a unit of work, and a second pass adds up their sums.
    bool copy_src;
    bool copy_weights;     ///< Plain weights are packed on the way, a piece of one strip at a time.
    bool packs_whole_rows; ///< That piece spans all the columns of a block.
    bool expand_weights;   ///< Such a piece is widened once for all rows.
    bool along_rows;       ///< Tiles go along the rows of dst, and all strips of a block are packed or widened first.
    bool prefetches_scales;
    bool packing_prefetches;  ///< Packing whole rows fetches those a little further down.
    bool follows_weight_rows; ///< Plain weights pass a few long rows at a time, and are fetched further ahead.
    weights_fetch fetch;
    bool on_matrix_unit;

    // For AMX.
    bool copy_src_tail; ///< Only the last step of each row is copied, to pad it.
    bool src_stays;     ///< See matrix_args.
    std::int64_t steps_in_l1;
    bool prefetches_src; ///< In place of the weights.
    bool prefetches_weights;
    bool prefetches_dst;

    [[nodiscard]] bool reads_weights_in_place() const { return !copy_weights && !expand_weights; }
};

/// Offsets in bytes into one aligned buffer.
struct block_workspace {
    block_workspace() = default;
    block_workspace(const gemm_method& method, const weights_layout& layout, const blocking& sizes, bool plain_weights);

    std::int64_t src_stride; ///< The copy of src comes first.
    std::int64_t plain_weights;
    std::int64_t expanded_weights;
    std::int64_t sums;
    std::int64_t totals;
    std::int64_t panel_sums;
    std::int64_t weights_tails;

    // Scales, zero points and sums of 4 bytes. Each place holds several arrays, a pitch apart.
    std::int64_t row_terms; ///< 4 for each row.
    std::int64_t row_pitch;
    std::int64_t column_terms; ///< 4 for each column.
    std::int64_t column_pitch;
    std::int64_t row_run_terms; ///< 2 for each row and run.
    std::int64_t row_run_pitch;
    std::int64_t column_run_terms; ///< 2 for each run and column of a strip.
    std::int64_t column_run_pitch;
    std::int64_t end;
};

/// All that the blocks of one call share.
struct block_setup {
    const gemm_method& method;
    const tile_mover& mover;
    const weights_layout& layout;
    const blocking& sizes;
    const block_workspace& places;
};

/// One block of dst. `columns` starts at a panel.
struct block_place {
    core::range rows;
    core::range columns;
    std::byte* workspace;

    template <class T>
    [[nodiscard]] T* at(std::int64_t offset) const {
        return reinterpret_cast<T*>(workspace + offset);
    }
};

inline tile integer_row(std::int32_t* values) { return {reinterpret_cast<std::byte*>(values), {PRIMLET_S32}, 1, 1}; }

} // namespace primlet::cpu
