// The taps of a piece along one axis, as the kernels read them.
#pragma once

#include "core/arithmetic.hpp"
#include "cpu/pooling/job.hpp"

namespace primlet::cpu::pooling {

/// Each first tap counts from the first of `inputs`.
struct tap_table {
    /// Returns false if it already held these outputs.
    bool fill(const axis_taps& axis, core::range wanted);

    taps* entries;
    core::range outputs{};
    core::range inputs{}; ///< It is empty if no output has a tap.
};

/// Spreads a table over the lanes, for lines in which so many channels are interleaved.
void fill_line_taps(line_taps& filled, const tap_table& columns, std::int64_t channels, bool is_weighted,
                    const kernel_table& kernels);

} // namespace primlet::cpu::pooling
