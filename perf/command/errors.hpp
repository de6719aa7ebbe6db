#pragma once

#include <sstream>
#include <stdexcept>
#include <string>

namespace primlet::perf {

/// A bad command line. Nothing runs, and the exit status is 2.
struct usage_error : std::runtime_error {
    using runtime_error::runtime_error;
};

/// A valid problem that cannot run here, which is skipped for this reason.
struct unsupported : std::runtime_error {
    using runtime_error::runtime_error;
};

template <class... Parts>
std::string text(const Parts&... parts) {
    std::ostringstream joined;
    (joined << ... << parts);
    return joined.str();
}

template <class... Parts>
[[noreturn]] void refuse(const Parts&... cause) {
    throw usage_error(text(cause...));
}

template <class... Parts>
[[noreturn]] void skip(const Parts&... reason) {
    throw unsupported(text(reason...));
}

} // namespace primlet::perf
