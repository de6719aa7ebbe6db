// Whether views share memory. In general that is a bounded knapsack problem, so the search gives up after a fixed
// amount of work. Slices of one array, with any steps, are decided in a few turns.
#pragma once

#include "core/tensor.hpp"

namespace primlet::core {

enum class overlap : std::uint8_t { none, certain, undecided };

/// It prints as the verb of a refusal.
inline void append(std::string& out, overlap found) {
    out += found == overlap::certain ? " overlaps " : " is so interleaved that it may overlap ";
}

/// Whether two different indices name the same element.
overlap overlap_within(const tensor& view);

/// Whether some byte belongs to an element of each.
overlap overlap_between(const tensor& a, const tensor& b);

/// Whether both name the same bytes at every index, as for an exact in-place call.
bool same_elements(const tensor& a, const tensor& b);

} // namespace primlet::core
