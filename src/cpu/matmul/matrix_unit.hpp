// The contract between the GEMM driver and the AMX kernels.
#pragma once

#include "cpu/matmul/kernels.hpp"

namespace primlet::cpu {

/// A tile is one or two registers high, and one or two wide.
constexpr std::int64_t register_rows = 16;
constexpr std::int64_t register_row_bytes = 64;

/// Vector work that the kernel spreads through its loop, where the matrix unit hides it.
struct side_work {
    void (*step)(void* context);
    void* context;
    std::int64_t count;
};

/// Rows of `a` have zeros up to a whole step. A tile of 17 to 31 rows computes some twice.
struct matrix_tile_args {
    const tile_args& tile;
    std::int64_t rows;
    std::int64_t width;
    std::int64_t step_bytes;    ///< How much of a row of `a` one instruction takes.
    const std::byte* b_tail;    ///< If the last step is not whole, a copy of its weights with zeros after them.
    bool weights_stay;          ///< This piece of them fits L1.
    bool streams;               ///< They come from beyond L2, and nobody has prefetched them.
    prefetch_walk src_prefetch; ///< It moves on by one line each step.
    side_work side;
};

using matrix_kernel = void (*)(const matrix_tile_args&);

struct matrix_unit {
    /// Shapes this thread's registers, for tiles whose `rows` is exactly this if it is under 16, and else at least 16.
    void (*claim)(std::int64_t rows, std::int64_t step_bytes);
    void (*release)();

    /// Each takes the operands of the vector kernels for the same types.
    matrix_kernel bf16;
    matrix_kernel bytes;
    matrix_kernel bytes_in_runs;
};

PRIMLET_DECLARE_IN_TIER(avx512_amx, matrix_unit, amx)

} // namespace primlet::cpu
