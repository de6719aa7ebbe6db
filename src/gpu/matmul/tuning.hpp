// The sizes that matmul's speed depends on. No result's validity does.
#pragma once

#include <cstdint>

namespace primlet::gpu::matmul_tuning {

/// A block computes `side` x `side` of dst, and takes `depth` of K in each step.
struct tile_shape {
    int side;
    int depth;
    int threads;
    int pack;            ///< The elements that a thread loads at once.
    int blocks_per_unit; ///< That must fit at once, which limits a thread's registers.
    int least_slice;     ///< A shorter slice of K would spend more on its partial sums than it saves.
};

constexpr tile_shape large_fma_tile{128, 16, 256, 4, 2, 1024};
constexpr tile_shape small_fma_tile{64, 32, 256, 4, 3, 256};
constexpr tile_shape large_tensor_tile{128, 64, 256, 8, 2, 1024};
constexpr tile_shape small_tensor_tile{64, 64, 128, 8, 4, 256};

/// Steps that are in shared memory or on their way there. Three large ones fit every GPU with tensor cores.
constexpr int tensor_stages = 3;

/// Large tiles need half the loads, which pays if their blocks keep the units busy for this share of the time.
constexpr double least_share_for_large_tiles = 0.65;

/// Consecutive blocks go down this many rows of tiles before they move right, so that L2 holds what they share.
constexpr int band_tiles = 8;

/// One thread adds up all slices of a sum.
constexpr std::int64_t most_slices = 256;

/// The vendor's GEMM writes f32 blocks of at most this size, which stay in L2 until our kernel finishes them.
constexpr std::int64_t staging_bytes = std::int64_t{24} << 20;

} // namespace primlet::gpu::matmul_tuning
