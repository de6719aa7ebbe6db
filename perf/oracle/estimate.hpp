// Exact results in f64, each with the error that the accuracy contract allows.
#pragma once

#include <primlet/primlet.h>

#include <optional>
#include <string>

namespace primlet::oracle {

constexpr double epsilon = 0x1p-24;

/// The first difference that a check found, or nothing.
using mismatch = std::optional<std::string>;

struct estimate {
    double value = 0;
    double tolerance = 0;

    /// NaN and infinities must match exactly.
    [[nodiscard]] bool admits(double actual) const;

    /// Says what was found at `place`, and what was expected.
    [[nodiscard]] std::string complaint(const std::string& place, double actual) const;
};

/// One post-op. `operand` is what sum, add and mul combine with x.
estimate apply(const primlet_post_op& op, estimate x, double operand = 0);

} // namespace primlet::oracle
