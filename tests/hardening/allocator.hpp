// This program replaces operator new and posix_memalign, the two ways in which the library allocates.
#pragma once

#include <cstdint>

namespace primlet::test {

/// Of the calling thread alone, so that oneTBB's workers neither count nor fail.
struct allocation_counts {
    std::int64_t asked = 0;
    std::int64_t live = 0;
    std::int64_t failing = -1; ///< The value of `asked` at which one fails.
};

extern thread_local constinit allocation_counts allocations;

} // namespace primlet::test
