// The contract between the strategies and the kernels of a matrix unit, such as AMX.
//
// A tile takes such a unit as little as 200 cycles, so one call takes all the tiles of a block, for one piece of K.
#pragma once

#include "cpu/gemm/helpers.hpp"

namespace primlet::cpu::gemm {

/// A tile is one or two registers high, and one or two wide. A step along K takes one register's row from src.
constexpr std::int64_t register_rows = 16;
constexpr std::int64_t register_row_bytes = 64;

/// How much of a row of src one step takes, in groups of this length, or of 0 for none.
[[gnu::always_inline]] constexpr std::int64_t step_bytes_for(std::int64_t group) {
    return group != 0 && group < register_row_bytes ? group : register_row_bytes;
}

/// No tile has under 16 rows unless the block does, so the registers keep one shape.
[[gnu::always_inline]] constexpr std::int64_t height_of_next(std::int64_t rows_left) {
    return rows_left <= 2 * register_rows  ? rows_left
           : rows_left < 3 * register_rows ? rows_left - register_rows
                                           : 2 * register_rows;
}

/// Memory that the next call reads, which this one prefetches into L2 as it goes.
struct prefetch_region {
    std::uintptr_t first = 0;
    std::int64_t stride = 0;
    std::int64_t rows = 0;
    std::int64_t row_bytes = 0;
};

/// L2 cannot feed the unit both operands, so one of them stays in L1.
struct residency {
    /// A tile's rows of src stay while the panels pass. Otherwise part of a panel stays while the rows pass.
    bool src_stays = false;
    std::int64_t steps_in_l1 = 0; ///< The length of such a part.
};

/// A kernel for terms splits the weights itself, in parts of up to so many steps.
constexpr std::int64_t max_split_steps = 16;
constexpr std::int64_t split_step_bytes = 2 * register_rows * register_row_bytes; ///< Of a tile's weights, in one term.
constexpr std::int64_t ring_bytes = 2 * max_split_steps * split_step_bytes;

/// Its workspace has a ring for each term of the weights, and then the sums of a panel.
constexpr std::int64_t split_workspace_bytes(int weights_terms, std::int64_t rows) {
    return weights_terms * ring_bytes + rows * 4 * register_row_bytes;
}

/// The order in which the kernel for a few rows comes to the weights, and so prefetches them.
enum class weights_order : std::uint8_t {
    panels,  ///< Packed ones.
    strips,  ///< Plain ones with dense rows, down each panel's columns.
    bands,   ///< The same along their rows, a step at a time.
    columns, ///< Plain ones with dense columns, along those.
};

/// What else a kernel for terms needs. The rows of each tile of its src lie together, as [step][term][row], and its
/// steps include a last one that is padded with zeros.
struct split_call {
    const term_products* products;
    primlet_type weights_type;
    std::uintptr_t later_weights; ///< Where the next call starts in the pack, or 0 if the weights are not packed.

    /// Unless this is 0, each so many steps are summed from zeros, and then added to the sums so far. Only the kernel
    /// for a few rows takes more than one such chunk in a call.
    std::int64_t chunk_steps;
    prefetch_region first_output{}; ///< Where the first panel's sums go, if they should be prefetched.

    // These are for the kernel for a few rows.
    weights_order order = weights_order::panels;
    bool ends_share = false; ///< The weights after this call's are another task's.
};

struct matrix_args {
    /// For the first tile, but `start` and c are where the sums of all tiles wait, and c is null if they are complete.
    /// Unless they are shorter than one step, the rows of `a` are padded to a whole one. In groups that padding is
    /// zeros, and otherwise it is finite and the kernel pads the weights with zeros.
    const tile_args& corner;
    std::int64_t rows;
    std::int64_t width; ///< Whole panels, or one vector. The kernel for a small K takes both together.
    std::int64_t steps; ///< The whole ones.
    residency in_l1;

    /// A panel's sums wait here between its parts. The kernel for a small K pads each panel's last step here instead.
    std::byte* workspace;

    /// The kernel itself applies the corner's terms to the complete tiles within `dst_columns`, and writes them.
    std::int64_t dst_columns;
    dense_rows<std::byte> dst;
    bool prefetches_dst;

    /// The kernel passes the other complete tiles to this function, a few rows at a time.
    void (*finish)(const void* context, const finished_tile&);
    const void* context;

    prefetch_region next;
    split_call split{};
};

/// Each takes the operands of the vector kernels for the same types, and leaves the registers released.
struct matrix_kernels {
    void (*multiply)(const matrix_args&);

    /// For a K of a few steps, where writing dst is the work: tiles go along its rows. It may be null.
    void (*multiply_small_k)(const matrix_args&);

    /// For the terms of an f32 src of up to register_rows, in whole steps and without groups. It takes whole panels or
    /// the last one, and its sums wait in an order of its own. It may be null.
    void (*multiply_few_rows)(const matrix_args&) = nullptr;
};

} // namespace primlet::cpu::gemm
