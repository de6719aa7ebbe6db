// The contract between the masked_select driver and a tier's kernels. Counts and strides are in elements.
#pragma once

#include "cpu/runtime/tiers.hpp"
#include "cpu/runtime/tuning.hpp"

#include <cstddef>

namespace primlet::cpu::masked_select {

/// A buffer that a kernel may overrun has this many elements to spare.
constexpr std::int64_t spare_elements = 64;

struct element_kernels {
    /// Writes the elements whose mask byte is set, and returns how many. It writes nothing else unless `may_overrun`.
    std::int64_t (*compress)(const std::byte* from, const std::uint8_t* mask, std::int64_t count, std::byte* to,
                             bool may_overrun, prefetching prefetch);

    /// Copies strided rows into a dense buffer, which it may overrun.
    void (*gather)(const std::byte* from, std::int64_t rows, std::int64_t row_stride, std::int64_t columns,
                   std::int64_t column_stride, std::byte* to);

    void (*scatter)(const std::byte* from, std::int64_t count, std::byte* to, std::int64_t to_stride);
};

struct kernel_table {
    std::int64_t (*count)(const std::uint8_t* mask, std::int64_t count);
    element_kernels by_size[4]; ///< The index is the base-2 logarithm of an element's bytes.
};

PRIMLET_DECLARE_PER_TIER(kernel_table, kernels)
PRIMLET_DECLARE_IN_TIER(avx512_vbmi2, kernel_table, kernels)

inline const kernel_table& best_kernels(const isa& set) {
    return first_usable({avx512_vbmi2::kernels_if_usable(set)}, kernels_for(set));
}

} // namespace primlet::cpu::masked_select
