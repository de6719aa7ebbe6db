// Counters in shared memory, for histograms.
#pragma once

#include "gpu/platform/platform.hpp"

namespace primlet::gpu {

/// Any threads of a block may add to one counter at once.
PRIMLET_DEVICE void increment(std::uint32_t* counter) {
#if defined(__CUDACC__) || defined(__HIPCC__)
    atomicAdd(counter, 1U);
#else
    ++*counter; // The emulator runs one thread at a time.
#endif
}

} // namespace primlet::gpu
