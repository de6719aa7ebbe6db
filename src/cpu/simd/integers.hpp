// Changes of width, for the tier being compiled.
//
//   extend(narrow)                     one vector's lanes of 8-bit or 16-bit integers, as a vint
//   extend_to_halves(bytes)            so many signed bytes, in 16 bits each
//   pack(a, b), pack_unsigned(a, b)    to half the width, saturating, in an order of the tier's own
//   in_order(packed)                   puts the result of one pack to vshort, or two to vbyte, in order
//   dot_halves(v, weight)              weight * (the low 16 bits of each lane) + (its high 16 bits), both signed
//   half_to_float(h), float_to_half(v)
#pragma once

#include "cpu/simd/raw.hpp"

#include PRIMLET_PORT(simd, integers.hpp)
