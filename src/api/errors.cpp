#include "api/boundary.hpp"

#include <cstdio>
#include <cxxabi.h>

namespace primlet::api {
namespace {

// A fixed buffer, so that running out of memory can be reported too.
thread_local std::array<char, 1024> last_error;

primlet_status record(primlet_status status, const char* context, const char* message) {
    std::snprintf(last_error.data(), last_error.size(), "%s%s%s", context != nullptr ? context : "",
                  context != nullptr ? ": " : "", message);
    return status;
}

} // namespace

primlet_status record_current_exception(const char* context) {
    try {
        throw;
    } catch (const core::failure& failure) {
        return record(failure.status(), context, failure.what());
    } catch (const std::bad_alloc&) {
        return record(PRIMLET_OUT_OF_MEMORY, context, "out of memory");
    } catch (const std::exception& other) {
        return record(PRIMLET_RUNTIME_ERROR, context, other.what());
#ifdef __GLIBCXX__
    } catch (const abi::__forced_unwind&) {
        throw; // pthread_cancel, which aborts the process if it is swallowed.
#endif
    } catch (...) {
        return record(PRIMLET_RUNTIME_ERROR, context, "the executor threw an unknown exception");
    }
}

} // namespace primlet::api

const char* primlet_last_error() { return primlet::api::last_error.data(); }
