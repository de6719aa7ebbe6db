// The state of the floating-point unit. Each architecture supplies two structs, with static get() and set():
//   float_controls   rounding, flushing and traps, and are_default() and defaults() for what IEEE asks of them
//   range_flags      those that record overflow and underflow, as an unsigned
#pragma once

#include "cpu/runtime/architecture.hpp"

#include PRIMLET_PORT(runtime, float_mode.hpp)

namespace primlet::cpu {

/// Sets IEEE defaults (round to nearest, subnormals kept, no traps) for a scope. Without it, a result would depend on
/// which thread computed it.
class default_float_mode {
public:
    default_float_mode() : saved_(float_controls::get()) {
        if (!float_controls::are_default(saved_))
            float_controls::set(float_controls::defaults());
    }
    default_float_mode(const default_float_mode&) = delete;
    default_float_mode& operator=(const default_float_mode&) = delete;
    ~default_float_mode() {
        if (!float_controls::are_default(saved_))
            float_controls::set(saved_);
    }

private:
    decltype(float_controls::get()) saved_;
};

/// Tells whether any of this thread's arithmetic in a scope has overflowed, or lost bits to underflow. The processor
/// records both at no cost. The caller's own flags are put back.
class range_watch {
public:
    range_watch() : saved_(range_flags::get()) {
        if (saved_ != 0)
            range_flags::set(0);
    }
    range_watch(const range_watch&) = delete;
    range_watch& operator=(const range_watch&) = delete;
    ~range_watch() {
        if (range_flags::get() != saved_)
            range_flags::set(saved_);
    }

    // NOLINTNEXTLINE(readability-convert-member-functions-to-static): the flags mean nothing without a watch
    [[nodiscard]] bool has_left_range() const { return range_flags::get() != 0; }

private:
    unsigned saved_;
};

} // namespace primlet::cpu
