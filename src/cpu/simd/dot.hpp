// Multiply-adds of several narrow elements within each 32-bit lane. arm/dot.hpp lists its own, which multiply by lane.
// The other ports supply the first of these, and those that their tiers have of the rest:
//
//   add_s16_pairs(sum, a, b)          sum += the two products of signed halves
//   add_byte_pairs(sum, u, s)         each half of sum += two products of unsigned and signed bytes; from AVX2
//   add_byte_quads(sum, u, s)         sum += four such products; with VNNI
//   add_small_byte_quads(sum, u, s)   the same where u is under 128; from AVX2
#pragma once

#include "cpu/simd/integers.hpp"

#include PRIMLET_PORT(simd, dot.hpp)
