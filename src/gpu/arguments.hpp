// Plain structs that the host fills in and kernels read.
#pragma once

#include "gpu/machine.hpp"

#include <primlet/primlet.h>

#include <cstddef>

namespace primlet::gpu {

/// The widest access, in bytes.
constexpr int vector_bytes = 16;

/// What L2 reads and writes as one.
constexpr int sector_bytes = 32;

/// Axes that several tensors share, outermost first. There is at least one.
template <int Tensors>
struct axes {
    int rank;
    std::int64_t sizes[PRIMLET_MAX_RANK];
    std::int64_t strides[PRIMLET_MAX_RANK][Tensors];
};

/// How a block's threads form groups. Each group works on its own row, and has `members` threads that lie `across`
/// apart, so that as many neighbouring threads belong to neighbouring rows. members * across is a power of two or a
/// multiple of the lane count, and `across` is a power of two of at most 32.
struct grouping {
    int members;
    int across;
    int threads; ///< In a block.

    [[nodiscard]] int groups() const { return threads / members; }
};

struct typed_pointer {
    std::byte* data;
    primlet_type type;
};

/// What a kernel writes, and where, if an argument holds a value out of range.
struct fault {
    std::uint64_t* mailbox;
    std::uint64_t code;
};

} // namespace primlet::gpu
