// The generic functions of cpu/simd/conversions.hpp are portable already.
#pragma once
