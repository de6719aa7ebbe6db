#pragma once

#include "gpu/device/access.hpp"

namespace primlet::gpu {

/// A bitonic sort in shared memory by a block of so many threads, between two barriers of its own. Every step puts the
/// earlier of a pair first, so pairs that reach past the end stay.
template <int Threads, class T, class Precedes>
PRIMLET_DEVICE void sort_in_block(T* all, int count, Precedes precedes) {
    PRIMLET_NO_UNROLL
    for (int half = 1; half < count; half *= 2) {
        PRIMLET_NO_UNROLL
        for (int distance = half; distance > 0; distance /= 2) {
            barrier();
            for (int pair = thread_index();; pair += Threads) {
                const int first = 2 * pair - (pair & (distance - 1));
                if (first >= count)
                    break;
                const int second = first ^ (distance == half ? 2 * half - 1 : distance);
                if (const T early = all[first]; second < count && precedes(all[second], early)) {
                    all[first] = all[second];
                    all[second] = early;
                }
            }
        }
    }
    barrier();
}

} // namespace primlet::gpu
