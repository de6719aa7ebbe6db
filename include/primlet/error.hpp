#pragma once

#include <primlet/primlet.h>

#include <stdexcept>
#include <string>

namespace primlet {

enum class status : primlet_status {
    invalid_argument = PRIMLET_INVALID_ARGUMENT,
    unsupported = PRIMLET_UNSUPPORTED,
    out_of_memory = PRIMLET_OUT_OF_MEMORY,
    backend_unavailable = PRIMLET_BACKEND_UNAVAILABLE,
    device_failure = PRIMLET_DEVICE_FAILURE,
    runtime_error = PRIMLET_RUNTIME_ERROR,
};

/// What every failed call throws.
class error : public std::runtime_error {
public:
    error(primlet::status code, const std::string& message) : std::runtime_error(message), status_(code) {}

    [[nodiscard]] primlet::status status() const noexcept { return status_; }

private:
    primlet::status status_;
};

/// Throws if a C call failed.
inline void check(primlet_status result) {
    if (result != PRIMLET_SUCCESS)
        throw error(static_cast<status>(result), primlet_last_error());
}

} // namespace primlet
