// NumPy's broadcasting rules, with shapes aligned at their last axis. A dynamic size passes until it is known.
#pragma once

#include "core/tensor.hpp"

#include <optional>

namespace primlet::core {

constexpr bool may_equal(std::int64_t a, std::int64_t b) { return a == b || a == dynamic || b == dynamic; }

inline bool may_equal(const dims& a, const dims& b) {
    return std::ranges::equal(a, b, [](std::int64_t x, std::int64_t y) { return may_equal(x, y); });
}

/// The shape to which both broadcast, if there is one.
inline std::optional<dims> broadcast_together(const dims& a, const dims& b) {
    dims result = a.size() >= b.size() ? a : b;
    const dims& shorter = a.size() >= b.size() ? b : a;
    for (int axis = 0; axis < shorter.size(); ++axis) {
        std::int64_t& size = result[axis + result.size() - shorter.size()];
        const std::int64_t other = shorter[axis];
        if (size == 1 || (size == dynamic && other != 1))
            size = other;
        else if (other != 1 && !may_equal(size, other))
            return std::nullopt;
    }
    return result;
}

inline bool broadcasts_to(const dims& shape, const dims& target) {
    const int skipped = target.size() - shape.size();
    if (skipped < 0)
        return false;
    for (int axis = 0; axis < shape.size(); ++axis)
        if (shape[axis] != 1 && !may_equal(shape[axis], target[axis + skipped]))
            return false;
    return true;
}

} // namespace primlet::core
