// Indices that only the device can read, and so must check.
#pragma once

#include "gpu/device/access.hpp"

namespace primlet::gpu {

/// One element of an s32 or s64 tensor.
PRIMLET_DEVICE std::int64_t load_index(typed_pointer from, std::int64_t offset) {
    return from.type == PRIMLET_S64 ? reinterpret_cast<const std::int64_t*>(from.data)[offset]
                                    : reinterpret_cast<const std::int32_t*>(from.data)[offset];
}

PRIMLET_DEVICE void prefetch_index(typed_pointer from, std::int64_t offset) {
    prefetch(from.data + offset * (from.type == PRIMLET_S64 ? 8 : 4));
}

/// Makes the stream's next wait fail. Any number of threads may call it.
PRIMLET_DEVICE void report(const fault& found) { *static_cast<volatile std::uint64_t*>(found.mailbox) = found.code; }

} // namespace primlet::gpu
