// The tuning values of products by few rows, and of widening. Those of the tensor cores come from an H100.
#pragma once

#include <cstdint>

namespace primlet::gpu::weights_tuning {

constexpr int block_threads = 512;

/// A unit holds one block of the wide kernel, or two of the narrow one. Blocks that start early pair up on whichever
/// units are free, so the narrow kernel needs so many tiles for each unit, with which it can fill both places.
constexpr int narrow_blocks = 2;
constexpr int least_narrow_tiles = 6;

/// How far each team of lanes prefetches its weights into L2. Integer weights are limited by instructions, so they
/// prefetch only their start.
constexpr int prefetched_float_bytes = 4096;
constexpr int prefetched_code_bytes = 2048;

/// The sets of 8 lines of src that the wide kernel multiplies, and the shared memory of each kernel. The narrow one's
/// holds three terms of a row of 8192.
constexpr int wide_sets = 6;
constexpr int narrow_shared_bytes = 49 << 10;
constexpr int wide_shared_bytes = 99 << 10;

constexpr int portable_rows = 8;
constexpr int portable_shared_bytes = 32 << 10;

/// Up to so many rows, float weights are faster here than in a dense GEMM.
constexpr std::int64_t most_tensor_float_rows = 16;
constexpr std::int64_t most_portable_float_rows = 4;

/// The same beside cuBLASLt, which takes a 16-bit src of the weights' own type. In f32 it is always faster.
constexpr std::int64_t most_rows_beside_vendor = 1;

/// But not for a shorter K, nor for a long one that is so many times N, since blocks do not share a column.
constexpr std::int64_t least_float_k = 128;
constexpr std::int64_t long_k = 8192;
constexpr std::int64_t most_k_per_column = 16;

/// Beyond so many rows, it pays to widen integer weights for a dense GEMM, unless a matrix is tiny.
constexpr std::int64_t most_tensor_rows = 256;
constexpr std::int64_t most_portable_rows = 16;
constexpr std::int64_t least_widened_weights = 1 << 13;

/// The pieces of widened weights and of converted src, which stay in L2.
constexpr std::int64_t widened_bytes = std::int64_t{20} << 20;
constexpr std::int64_t converted_bytes = std::int64_t{11} << 20;

} // namespace primlet::gpu::weights_tuning
