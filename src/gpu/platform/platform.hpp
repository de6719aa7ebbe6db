// How device code is spelled. Each platform's header supplies:
//   PRIMLET_DEVICE, PRIMLET_SHARED, PRIMLET_UNROLL, PRIMLET_NO_UNROLL
//   PRIMLET_COLD                     a device function that is seldom called, and kept out of its callers
//   thread_index(), block_threads(), lane_count(), barrier()
//   any_in_block(flag)               a barrier that also tells whether any thread's flag is set
//   exchange_word(word, distance)    with the lane whose number differs by xor; every lane must take part
//   atomic_max(address, value), count_ones(word)
//   compare_and_swap(address, expected, value)   is atomic, and returns what was there
//   await_earlier_kernels()          a block may start before those end, and until it has waited may write nothing, and
//   trust
//                                    nothing that it reads
//   release_later_kernels()          the next kernel may start once every block has called it, or ended
//   prefetch(address)                into the cache that all units share, which is safe before that wait
//   spill_to_shared_memory()         asks that of the compiler, for a kernel that calls no PRIMLET_COLD function
//   settled(address)                 the same, which the compiler must add offsets to rather than work out anew
//   quick_exp2(x)                    within 2 ULP, and 0 below the least normal number
//   quick_reciprocal(x)              within 1 ULP, where a subnormal x or result counts as 0
//   half_to_float(bits), float_to_half(x)
//   pick_bytes(low, high, picks)     byte i is the byte of the 8 that nibble i names
//   shared_memory()                  the kernel's `shared_bytes`, aligned to 1024
//   copy_to_shared(to, from, reads)  starts to copy an aligned vector, or to write zeros if it `reads` nothing
//   commit_copies()                  ends a batch of this thread's copies
//   await_copies<Later>()            waits for its batches but the last `Later`; other threads then need a barrier
//   launch_blocks(stream, kernel, first, count, threads)   runs kernel(block) in each thread
// It may define PRIMLET_HAS_BF16 for float_to_bf16(x), PRIMLET_HAS_FP8 for saturated_fp8_pair(a, b, is_e4m3), and
// PRIMLET_HAS_TENSOR_CORES for what tensor_cores.hpp has.
#pragma once

#include "gpu/platform/runtime.hpp"

#include <primlet/primlet.h>

#include <cmath>
#include <cstdint>

namespace primlet::gpu {

/// A kernel may ask for shared memory beyond what an array can have, up to machine::block_shared_bytes.
template <class Kernel>
constexpr int shared_bytes = 0;

template <class Kernel>
    requires(Kernel::shared_bytes > 0)
constexpr int shared_bytes<Kernel> = Kernel::shared_bytes;

} // namespace primlet::gpu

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
