// How every backend repeats a sum that has left the range of its type: with each element times a power of two.
#pragma once

namespace primlet::core {

template <class Real>
struct rescaling {
    /// A sum that overflowed is repeated with its elements shrunk by 2^exponent, and a tiny sum of squares with them
    /// stretched by as much. Either way, 2^46 squares that matter then neither overflow nor underflow.
    static constexpr int exponent = sizeof(Real) == 4 ? 88 : 600;

    /// A sum of squares from this size on has lost nothing that matters to underflow.
    static constexpr double least_sound_squares = sizeof(Real) == 4 ? 0x1p-80 : 0x1p-960;
};

} // namespace primlet::core
