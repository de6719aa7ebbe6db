// How device code is spelled. Each platform's header supplies:
//   PRIMLET_DEVICE, PRIMLET_SHARED, PRIMLET_UNROLL, PRIMLET_NO_UNROLL
//   PRIMLET_COLD                     a device function that is seldom called, and kept out of its callers
//   thread_index(), block_threads(), lane_count(), barrier()
//   any_in_block(flag)               a barrier that also tells whether any thread's flag is set
//   exchange_word(word, distance)    with the lane whose number differs by xor; every lane must take part
//   atomic_max(address, value), count_ones(word)
//   await_earlier_kernels()          a block may start before those end, and may touch no memory until it has waited
//   prefetch(address)                into the cache that all units share, which is safe before that wait
//   spill_to_shared_memory()         asks that of the compiler, for a kernel that calls no PRIMLET_COLD function
//   settled(address)                 the same, which the compiler must add offsets to rather than work out anew
//   quick_exp2(x)                    within 2 ULP, and 0 below the least normal number
//   half_to_float(bits), float_to_half(x)
//   pick_bytes(low, high, picks)     byte i is the byte of the 8 that nibble i names
//   launch_blocks(stream, kernel, first, count, threads)   runs kernel(block) in each thread
// and may define PRIMLET_HAS_BF16 for float_to_bf16(x), and PRIMLET_HAS_FP8 for saturated_fp8_pair(a, b, is_e4m3).
#pragma once

#include "gpu/platform/runtime.hpp"

#include <cmath>
#include <cstdint>

#ifdef PRIMLET_GPU_PLATFORM
#include PRIMLET_GPU_PLATFORM
#else
#include "gpu/platform/vendors.hpp"
#endif

namespace primlet::gpu {

/// A kernel is a struct of arguments with `most_threads` and a call operator, which takes the block's number.
template <class Kernel>
void launch(native_stream stream, const Kernel& kernel, std::int64_t blocks, int threads = Kernel::most_threads) {
    const std::int64_t most_blocks = INT32_MAX / threads; // HIP counts a grid's threads in 32 bits.
    for (std::int64_t first = 0; first < blocks; first += most_blocks)
        launch_blocks(stream, kernel, first, blocks - first < most_blocks ? blocks - first : most_blocks, threads);
}

} // namespace primlet::gpu
