// The portable part of cpu/runtime/float_mode.hpp.
#pragma once

#include <cfenv>
#include <optional>

namespace primlet::cpu {

/// An environment is opaque, so none that was read counts as the default.
struct float_controls {
    using environment = std::optional<std::fenv_t>;

    static environment get() {
        std::fenv_t now;
        std::fegetenv(&now);
        return now;
    }
    static void set(const environment& controls) { std::fesetenv(controls ? &*controls : FE_DFL_ENV); }
    static environment defaults() { return std::nullopt; }
    static bool are_default(const environment& controls) { return !controls; }
};

struct range_flags {
    static constexpr int both = FE_OVERFLOW | FE_UNDERFLOW;

    static unsigned get() { return std::fetestexcept(both); }
    static void set(unsigned raised) {
        std::feclearexcept(both);
        std::feraiseexcept(static_cast<int>(raised));
    }
};

} // namespace primlet::cpu
