// The x86 part of cpu/simd/vector.hpp. SSE2 has little that the compiler does not find by itself.
#pragma once

#if PRIMLET_TIER_WIDTH == 512
#include "cpu/simd/x86/avx512.hpp"
#elif PRIMLET_TIER_WIDTH == 256
#include "cpu/simd/x86/avx2.hpp"
#else
#define PRIMLET_PORTABLE_ARCH xsimd::sse2 // Not the default, which follows the user's -march.
#include "cpu/simd/portable/vector.hpp"
#endif
