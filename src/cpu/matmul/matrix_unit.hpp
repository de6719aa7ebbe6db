// The contract between the GEMM driver and the AMX kernels.
//
// A tile takes AMX as little as 200 cycles, so a kernel takes many: all those of a block, for one piece of K.
#pragma once

#include "cpu/matmul/helpers.hpp"

namespace primlet::cpu {

/// A tile is one or two registers high, and one or two wide.
constexpr std::int64_t register_rows = 16;
constexpr std::int64_t register_row_bytes = 64;

/// Memory that the next call reads, which this one fetches into L2 as it goes.
struct prefetch_region {
    std::uintptr_t first = 0;
    std::int64_t stride = 0;
    std::int64_t rows = 0;
    std::int64_t row_bytes = 0;
};

struct matrix_args {
    /// For the first tile, but `start` and c are where the sums of the whole strip wait. Without c, they are complete.
    const tile_args& corner;
    std::int64_t rows;
    std::int64_t width;      ///< Whole panels, or one vector.
    std::int64_t step_bytes; ///< How much of a row of `a` one instruction takes.

    /// So many whole steps are in `a`, and what is left of each row is in `src_tail`, with zeros up to a whole step. In
    /// runs, `a` has those zeros itself.
    std::int64_t steps;
    dense_rows<const std::byte> src_tail;

    /// With few steps, writing dst is the work. Tiles then go along the rows, the strip may end in one vector, and the
    /// last step's weights are padded once, in `weights_tails`.
    bool is_shallow;
    std::byte* weights_tails;

    /// L2 cannot feed AMX both operands. Either a tile's rows of src stay in L1 while the panels pass, or so many steps
    /// of a panel stay while the rows pass. Between such parts, the panel's sums wait in `panel_sums`.
    bool src_stays;
    std::int64_t steps_in_l1;
    float* panel_sums;

    /// The kernel itself applies the corner's terms to the complete tiles within `dst_columns`, and writes them.
    std::int64_t dst_columns;
    dense_rows<std::byte> dst;
    bool prefetches_dst;

    /// It passes the others to this, a few rows at a time.
    void (*finish)(void* context, const finished_tile&);
    void* context;

    prefetch_region next;
    bool streams_weights; ///< They are read once, from beyond L2.
};

using matrix_kernel = void (*)(const matrix_args&);

/// Each takes the operands of the vector kernels for the same types, and leaves the registers released.
struct matrix_kernels {
    matrix_kernel bf16;
    matrix_kernel bytes;
    matrix_kernel bytes_in_runs;
};

PRIMLET_DECLARE_IN_TIER(avx512_amx, matrix_kernels, amx)

} // namespace primlet::cpu
