// The emulator stands in for the ROCm module, with a small GPU of 64 lanes and one of 32 with tensor cores. Their
// memory is the host's, so the tests' unreadable pages guard it too, and work is done by the time it is queued.
#include "gpu/platform/runtime.hpp"

#include "core/error.hpp"
#include "gpu/platform/gemm_library.hpp"
#include "gpu/platform/platform.hpp"

#include <cstdlib>
#include <cstring>
#include <memory>
#include <utility>
#include <vector>

namespace primlet::gpu::runtime {
namespace {

thread_local int current = 0;

using work_list = std::vector<std::function<void()>>;

struct emulated_stream {
    std::unique_ptr<work_list> recording;
};

emulated_stream& typed(native_stream stream) { return *static_cast<emulated_stream*>(stream); }

} // namespace

const char* backend_name() { return "rocm"; }
int device_count() { return 2; }

device_description describe(int device) {
    return {"emulator", "host", device == 0 ? machine{6, 64, 2048} : machine{6, 32, 2048, true, 227 << 10}, 64 << 10,
            6 << 20};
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
std::byte* allocate_pinned(std::size_t bytes) { return allocate(bytes); }
void release_pinned(std::byte* memory, int device) noexcept { release(memory, device); }
int owner_of(const void* /*address*/, native_stream /*stream*/) { return every_device; }
native_stream create_stream() { return new emulated_stream; }
void destroy_stream(native_stream stream, int /*device*/) noexcept { delete &typed(stream); }
void synchronize(native_stream /*stream*/) {}
bool is_capturing(native_stream stream) { return stream != nullptr && typed(stream).recording != nullptr; }
void begin_capture(native_stream stream) { typed(stream).recording = std::make_unique<work_list>(); }
native_graph end_capture(native_stream stream) { return typed(stream).recording.release(); }
void destroy_graph(native_graph graph, int /*device*/) noexcept { delete static_cast<work_list*>(graph); }

void replay(native_graph graph, native_stream stream) {
    for (const std::function<void()>& work : *static_cast<const work_list*>(graph))
        enqueue_work(stream, work);
}

void copy(native_stream stream, void* to, const void* from, std::size_t bytes) {
    enqueue_work(stream, [=] { std::memmove(to, from, bytes); });
}

} // namespace primlet::gpu::runtime

void primlet::gpu::enqueue_work(native_stream stream, std::function<void()> work) {
    if (runtime::is_capturing(stream))
        runtime::typed(stream).recording->push_back(std::move(work));
    else
        work();
}

const primlet::gpu::gemm_library* primlet::gpu::gemm_library::find() { return nullptr; }
