// Multiply-adds of several narrow elements within each 32-bit lane. arm/dot.hpp lists its own, which multiply by lane.
// The other ports supply the first of these, and those that their tiers have of the rest:
//
//   add_s16_pairs(sum, a, b)          sum += the two products of signed halves
//   byte_pairs(u, s)                  each half is the sum of two products of unsigned and signed bytes; from AVX2
//   add_byte_pairs(sum, u, s)         each half of sum += those
//   add_byte_quads(sum, u, s)         sum += four such products; with VNNI
#pragma once

#include "cpu/simd/integers.hpp"

#include PRIMLET_PORT(simd, dot.hpp)
