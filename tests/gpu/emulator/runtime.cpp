// The emulator stands in for the ROCm module, with a small GPU of 64 lanes and one of 32. Their memory is the host's,
// so the tests' unreadable pages guard it too, and work is done by the time it is queued.
#include "gpu/platform/runtime.hpp"

#include "core/error.hpp"

#include <cstdlib>
#include <cstring>
#include <utility>

namespace primlet::gpu::runtime {
namespace {

thread_local int current = 0;

} // namespace

const char* backend_name() { return "rocm"; }
int device_count() { return 2; }

device_description describe(int device) {
    return {"emulator", "host", {6, device == 0 ? 64 : 32, 2048}, 64 << 10, 6 << 20};
}

int current_device() { return current; }
device_scope::device_scope(int device) : previous_(std::exchange(current, device)) {}
device_scope::~device_scope() { current = static_cast<int>(previous_.value_or(0)); }

std::byte* allocate(std::size_t bytes) {
    void* memory = nullptr;
    if (posix_memalign(&memory, 256, bytes) != 0)
        core::fail(PRIMLET_OUT_OF_MEMORY, "could not allocate ", bytes, " bytes of GPU memory");
    return static_cast<std::byte*>(memory);
}

void release(std::byte* memory, int /*device*/) noexcept { std::free(memory); }
int owner_of(const void* /*address*/, native_stream /*stream*/) { return every_device; }
native_stream create_stream() { return &current; }
void destroy_stream(native_stream /*stream*/, int /*device*/) noexcept {}
void synchronize(native_stream /*stream*/) {}
bool is_capturing(native_stream /*stream*/) { return false; }
void copy(native_stream /*stream*/, void* to, const void* from, std::size_t bytes) { std::memmove(to, from, bytes); }

} // namespace primlet::gpu::runtime
