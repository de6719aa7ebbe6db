// No exception may reach ggml, whose callers may be C.
#pragma once

#include <primlet/error.hpp>

#include <ggml-impl.h>

#include <new>

namespace primlet::ggml {

/// Runs `work`, and turns what it throws into a line of ggml's log and a status.
template <class Work>
ggml_status status_of(Work work) noexcept {
    try {
        work();
        return GGML_STATUS_SUCCESS;
    } catch (const std::exception& failure) {
        GGML_LOG_ERROR("primlet: %s\n", failure.what());
        const auto* const own = dynamic_cast<const error*>(&failure);
        const bool lacks_memory = own != nullptr ? own->status() == status::out_of_memory
                                                 : dynamic_cast<const std::bad_alloc*>(&failure) != nullptr;
        return lacks_memory ? GGML_STATUS_ALLOC_FAILED : GGML_STATUS_FAILED;
    }
}

} // namespace primlet::ggml
