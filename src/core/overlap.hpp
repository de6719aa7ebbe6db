// Whether views share memory. In general that is a bounded knapsack problem, so the search gives up after a fixed
// amount of work and then answers "no": a call is refused only on proof.
#pragma once

#include "core/tensor.hpp"

namespace primlet::core {

/// Whether two different indices name the same element.
bool provably_overlaps_itself(const tensor& view);

/// Whether some byte belongs to an element of each.
bool provably_overlap(const tensor& a, const tensor& b);

/// Whether both name the same bytes at every index, as for an exact in-place call.
bool same_elements(const tensor& a, const tensor& b);

} // namespace primlet::core
