// The x86 part of cpu/runtime/float_mode.hpp. MXCSR holds both the controls and the flags.
#pragma once

#include <xmmintrin.h>

namespace primlet::cpu {

struct float_controls {
    static unsigned get() { return _mm_getcsr(); }
    static void set(unsigned controls) { _mm_setcsr(controls); }
    static unsigned defaults() { return _MM_MASK_MASK; }
    static bool are_default(unsigned controls) { return (controls & ~_MM_EXCEPT_MASK) == defaults(); }
};

struct range_flags {
    static constexpr unsigned both = _MM_EXCEPT_OVERFLOW | _MM_EXCEPT_UNDERFLOW;

    static unsigned get() { return _mm_getcsr() & both; }
    static void set(unsigned raised) { _mm_setcsr((_mm_getcsr() & ~both) | raised); }
};

} // namespace primlet::cpu
