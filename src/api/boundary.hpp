// What every C entry point needs: no exception gets out, no pointer is trusted, and the caller's floating-point mode
// changes nothing.
#pragma once

#include "core/error.hpp"
#include "cpu/runtime/float_mode.hpp"

#include <algorithm>
#include <cstring>

namespace primlet::api {

/// Stores the message of the exception in flight, after "context: ", and returns its status.
primlet_status record_current_exception(const char* context);

template <class Body>
primlet_status guarded(const char* context, Body body) {
    const cpu::default_float_mode mode;
    try {
        body();
        return PRIMLET_SUCCESS;
    } catch (...) {
        return record_current_exception(context);
    }
}

template <class T>
T& required(const char* name, T* pointer) {
    if (pointer == nullptr)
        core::invalid(name, " is null, expected a valid pointer");
    return *pointer;
}

/// Clears the place for a new handle, so that a failed call leaves null there.
template <class Handle>
Handle*& result_handle(const char* name, Handle** place) {
    return required(name, place) = nullptr;
}

/// Reads a struct that starts with its size, from a caller built against an older or a newer header.
/// `first_size` is its size in the first release that had it.
template <class Struct>
Struct read_sized(const char* name, const Struct* given, std::size_t first_size) {
    Struct known{};
    if (given == nullptr)
        return known;
    if (given->size < first_size || given->size > 4096)
        core::invalid(name, ".size is ", given->size, ", expected its sizeof, ", sizeof(Struct));
    std::memcpy(&known, given, std::min(given->size, sizeof(Struct)));
    const auto* bytes = reinterpret_cast<const unsigned char*>(given);
    for (std::size_t offset = sizeof(Struct); offset < given->size; ++offset)
        if (bytes[offset] != 0)
            core::unsupported(name, " sets a field at byte ", offset, " that primlet ", primlet_version(),
                              " does not know");
    return known;
}

} // namespace primlet::api
