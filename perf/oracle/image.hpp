// Tensors whose axes are [N, C, spatial...], and the taps that an output reads of them.
#pragma once

#include <primlet/tensor.hpp>

#include <vector>

namespace primlet::oracle {

/// The entry for one spatial axis, of a list that has one for each, one for all, or none.
template <class List>
auto along(const List& list, std::size_t axis, typename List::value_type fallback) {
    return list.empty() ? fallback : list[list.size() == 1 ? 0 : axis];
}

/// From a window's first tap to its last.
constexpr std::int64_t span_of(std::int64_t taps, std::int64_t dilation) { return (taps - 1) * dilation + 1; }

/// An input that an output reads, and what multiplies it. Offsets count elements.
struct tap {
    std::int64_t src_offset = 0;
    std::int64_t weights_offset = 0;
    double share = 1;
};

/// Each of the taps so far, combined with each of those along one more axis.
inline std::vector<tap> crossed(const std::vector<tap>& so_far, const std::vector<tap>& along_axis) {
    std::vector<tap> all;
    all.reserve(so_far.size() * along_axis.size());
    for (const tap& a : so_far)
        for (const tap& b : along_axis)
            all.push_back({a.src_offset + b.src_offset, a.weights_offset + b.weights_offset, a.share * b.share});
    return all;
}

} // namespace primlet::oracle
