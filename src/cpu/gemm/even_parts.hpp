// Cuts a length into parts that are all the same but for the last, which is as little shorter as it can be.
#pragma once

#include <cstdint>

namespace primlet::cpu::gemm {

/// The length of so many parts, in whole multiples.
[[gnu::always_inline]] constexpr std::int64_t length_of_parts(std::int64_t whole, std::int64_t parts,
                                                              std::int64_t multiple) {
    return ((whole + parts - 1) / parts + multiple - 1) / multiple * multiple;
}

/// The length of the fewest parts of up to `most`, or else of one multiple, which is a power of two.
[[gnu::always_inline]] constexpr std::int64_t even_length(std::int64_t whole, std::int64_t most,
                                                          std::int64_t multiple) {
    const std::int64_t longest = most > multiple ? most & -multiple : multiple;
    return length_of_parts(whole, (whole + longest - 1) / longest, multiple);
}

} // namespace primlet::cpu::gemm
