// Arithmetic on two bf16 values in a word.
#pragma once

#include "gpu/platform/platform.hpp"

namespace primlet::gpu {

/// For sums that bf16 holds exactly.
PRIMLET_DEVICE std::uint32_t add_bf16_pairs(std::uint32_t a, std::uint32_t b) {
#if __CUDA_ARCH__ >= 800
    asm("fma.rn.bf16x2 %0, %0, %1, %2;" : "+r"(a) : "r"(0x3F803F80), "r"(b));
    return a;
#else
    const auto add = [](std::uint32_t x, std::uint32_t y) {
        return __builtin_bit_cast(std::uint32_t, __builtin_bit_cast(float, x) + __builtin_bit_cast(float, y));
    };
    return add(a << 16, b << 16) >> 16 | add(a & 0xFFFF0000, b & 0xFFFF0000);
#endif
}

} // namespace primlet::gpu
