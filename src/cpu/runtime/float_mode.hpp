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

/// Tells whether any of this thread's arithmetic in a scope has overflowed, or lost bits to underflow. The processor
/// records both at no cost. The caller's own flags are put back.
class range_watch {
public:
    range_watch() : saved_(flags()) {
        if (saved_ != 0)
            set_flags(0);
    }
    range_watch(const range_watch&) = delete;
    range_watch& operator=(const range_watch&) = delete;
    ~range_watch() {
        if (flags() != saved_)
            set_flags(saved_);
    }

    // NOLINTNEXTLINE(readability-convert-member-functions-to-static): the flags mean nothing without a watch
    [[nodiscard]] bool has_left_range() const { return flags() != 0; }

private:
#ifdef __x86_64__
    static constexpr unsigned watched = _MM_EXCEPT_OVERFLOW | _MM_EXCEPT_UNDERFLOW;

    static unsigned flags() { return _mm_getcsr() & watched; }
    static void set_flags(unsigned raised) { _mm_setcsr((_mm_getcsr() & ~watched) | raised); }
#else
    static constexpr int watched = FE_OVERFLOW | FE_UNDERFLOW;

    static unsigned flags() { return std::fetestexcept(watched); }
    static void set_flags(unsigned raised) {
        std::feclearexcept(watched);
        std::feraiseexcept(static_cast<int>(raised));
    }
#endif

    unsigned saved_;
};

} // namespace primlet::cpu
