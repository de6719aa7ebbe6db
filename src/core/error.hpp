// Failures travel as exceptions inside the library, and become a status at the C boundary.
#pragma once

#include "core/text.hpp"

#include <primlet/primlet.h>

#include <stdexcept>

namespace primlet::core {

class failure : public std::runtime_error {
public:
    failure(primlet_status status, const std::string& message) : std::runtime_error(message), status_(status) {}

    [[nodiscard]] primlet_status status() const { return status_; }

private:
    primlet_status status_;
};

template <class... Parts>
[[noreturn, gnu::cold, gnu::noinline]] void fail(primlet_status status, const Parts&... parts) {
    throw failure(status, text(parts...));
}

/// Refuses a call. The message names the argument, what was given and what was expected.
template <class... Parts>
[[noreturn]] void invalid(const Parts&... parts) {
    fail(PRIMLET_INVALID_ARGUMENT, parts...);
}

template <class... Parts>
[[noreturn]] void unsupported(const Parts&... parts) {
    fail(PRIMLET_UNSUPPORTED, parts...);
}

} // namespace primlet::core
