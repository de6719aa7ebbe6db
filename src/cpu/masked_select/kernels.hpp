// The contract between the masked_select driver and a tier's kernels. Counts and strides are in elements.
#pragma once

#include "cpu/runtime/tiers.hpp"

#include <cstddef>

namespace primlet::cpu {

/// A buffer that a kernel may overrun has this many elements to spare.
constexpr std::int64_t spare_elements = 64;

struct element_kernels {
    /// Writes the elements whose mask byte is set, and returns how many. It writes nothing else unless `may_overrun`.
    std::int64_t (*compress)(const std::byte* from, const std::uint8_t* mask, std::int64_t count, std::byte* to,
                             bool may_overrun);

    /// Copies strided rows into one dense run, which it may overrun.
    void (*gather)(const std::byte* from, std::int64_t rows, std::int64_t row_stride, std::int64_t columns,
                   std::int64_t column_stride, std::byte* to);

    void (*scatter)(const std::byte* from, std::int64_t count, std::byte* to, std::int64_t to_stride);
};

struct select_kernels {
    std::int64_t (*count)(const std::uint8_t* mask, std::int64_t count);
    element_kernels by_size[4]; ///< For 1, 2, 4 and 8 bytes.
};

PRIMLET_DECLARE_PER_TIER(select_kernels, select)
PRIMLET_DECLARE_IN_TIER(avx512_vbmi2, select_kernels, select)

inline const select_kernels& best_select_kernels(const isa& set) {
#ifdef __x86_64__
    if (set.has(feature::avx512_vbmi2))
        return avx512_vbmi2::select;
#endif
    return select_for(set);
}

} // namespace primlet::cpu
