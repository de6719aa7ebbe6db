// The kernels that read and write GGUF's blocks as they lie in a file, at any address. Counts are elements, in whole
// blocks.
#pragma once

#include "cpu/blocks/formats.hpp"
#include "cpu/runtime/tiers.hpp"

#include <cstddef>

namespace primlet::cpu::blocks {

/// A row of blocks, taken apart. A format that lacks some of these leaves them alone.
struct parts {
    std::uint8_t* codes; ///< Dense, with a byte for each.
    std::byte* scales;
    std::byte* mins;
    std::byte* factors;
    std::byte* min_factors;
    std::int64_t stride; ///< Of those four, in elements.
};

struct kernel_table {
    void (*split)(primlet_type type, const std::byte* from, std::int64_t count, const parts& to);
    void (*join)(primlet_type type, const parts& from, std::int64_t count, std::byte* to);

    /// Each value is rounded once.
    void (*dequantize)(primlet_type type, const std::byte* from, std::int64_t count, float* to);
};

PRIMLET_DECLARE_PER_TIER(kernel_table, kernels)

} // namespace primlet::cpu::blocks
