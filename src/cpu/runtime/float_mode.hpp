#pragma once

#ifdef __x86_64__
#include <xmmintrin.h>
#else
#include <cfenv>
#endif

namespace primlet::cpu {

/// Sets IEEE defaults (round to nearest, subnormals kept, no traps) for a scope. Without it, a result would depend on
/// which thread computed it.
class default_float_mode {
public:
    default_float_mode(const default_float_mode&) = delete;
    default_float_mode& operator=(const default_float_mode&) = delete;

#ifdef __x86_64__
    default_float_mode() : saved_(_mm_getcsr()) {
        if (differs())
            _mm_setcsr(default_controls);
    }
    ~default_float_mode() {
        if (differs())
            _mm_setcsr(saved_);
    }

private:
    static constexpr unsigned default_controls = 0x1F80;
    static constexpr unsigned status_flags = 0x3F;

    [[nodiscard]] bool differs() const { return (saved_ & ~status_flags) != default_controls; }

    unsigned saved_;
#else
    default_float_mode() {
        std::fegetenv(&saved_);
        std::fesetenv(FE_DFL_ENV);
    }
    ~default_float_mode() { std::fesetenv(&saved_); }

private:
    std::fenv_t saved_{};
#endif
};

} // namespace primlet::cpu
