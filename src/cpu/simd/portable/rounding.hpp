// The generic functions of cpu/simd/rounding.hpp are portable already.
#pragma once
