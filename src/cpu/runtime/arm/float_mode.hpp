// The Arm part of cpu/runtime/float_mode.hpp. The clobbers keep kernels, which work on memory, on their own side of
// each access.
#pragma once

#include <cstdint>

namespace primlet::cpu {

/// Every bit of FPCR departs from IEEE: other rounding, flushing to zero, one NaN for all, another f16, or a trap.
struct float_controls {
    static std::uint64_t get() {
        std::uint64_t controls = 0;
        asm volatile("mrs %0, fpcr" : "=r"(controls));
        return controls;
    }
    static void set(std::uint64_t controls) { asm volatile("msr fpcr, %0" ::"r"(controls) : "memory"); }
    static std::uint64_t defaults() { return 0; }
    static bool are_default(std::uint64_t controls) { return controls == defaults(); }
};

struct range_flags {
    static constexpr std::uint64_t both = 1U << 2 | 1U << 3; // OFC and UFC

    static std::uint64_t all() {
        std::uint64_t flags = 0;
        asm volatile("mrs %0, fpsr" : "=r"(flags)::"memory");
        return flags;
    }
    static unsigned get() { return all() & both; }
    static void set(unsigned raised) { asm volatile("msr fpsr, %0" ::"r"((all() & ~both) | raised) : "memory"); }
};

} // namespace primlet::cpu
