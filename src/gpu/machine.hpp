#pragma once

#include <cstdint>

namespace primlet::gpu {

/// What the plans know of a GPU.
struct machine {
    int units;            ///< Multiprocessors, or compute units.
    int lanes;            ///< Threads that run in step: 32 or 64.
    int threads_per_unit; ///< That can be resident at once.
    bool has_tensor_cores = false;
    int block_shared_bytes = 64 << 10; ///< The most shared memory that a block may have.

    [[nodiscard]] std::int64_t resident_blocks(int block_threads) const {
        return std::int64_t{units} * (threads_per_unit / block_threads);
    }

    /// Those that may start while the kernel ahead of them is ending. They prefetch their first loads meanwhile.
    [[nodiscard]] std::int64_t early_blocks(int block_threads) const { return resident_blocks(block_threads) / 2; }
};

/// A cudaStream_t or a hipStream_t.
using native_stream = void*;

} // namespace primlet::gpu
