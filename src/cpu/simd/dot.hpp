// Integer multiply-adds within each 32-bit lane. Every port supplies the first, and those that its tiers have of the
// others.
//
//   add_s16_pairs(sum, a, b)    sum += the two products of signed halves
//   add_byte_pairs(sum, u, s)   each half of sum += two products of unsigned and signed bytes, if has_byte_pairs
//   add_byte_quads(sum, u, s)   sum += four such products; with VNNI
#pragma once

#include "cpu/simd/integers.hpp"

#include PRIMLET_PORT(simd, dot.hpp)
