#include "gpu/vendor.hpp"

#include <algorithm>
#include <atomic>
#include <dlfcn.h>
#include <stdexcept>
#include <vector>

namespace primlet::vendor {
namespace {

// Each thread that calls the driver selects the device, so several may set these at once.
std::atomic<bool> is_cuda = true;
std::atomic<void*> library = nullptr;

template <class... Arguments>
int try_call(const char* cuda_name, const char* hip_name, Arguments... arguments) {
    const char* const name = is_cuda ? cuda_name : hip_name;
    void* const function = library != nullptr ? dlsym(library, name) : nullptr;
    if (function == nullptr)
        throw error(status::unsupported, std::string("the GPU's driver has no ") + name);
    return reinterpret_cast<int (*)(Arguments...)>(function)(arguments...);
}

template <class... Arguments>
void call(const char* cuda_name, const char* hip_name, Arguments... arguments) {
    if (const int code = try_call(cuda_name, hip_name, arguments...); code != 0)
        throw error(status::device_failure,
                    std::string(is_cuda ? cuda_name : hip_name) + " failed with code " + std::to_string(code));
}

std::shared_ptr<void> owned(void* handle, const char* cuda_destroy, const char* hip_destroy) {
    return {handle, [=](void* done) { try_call(cuda_destroy, hip_destroy, done); }};
}

std::shared_ptr<void> record_event(void* native_stream) {
    void* event = nullptr;
    call("cuEventCreate", "hipEventCreateWithFlags", &event, 0U);
    std::shared_ptr<void> result = owned(event, "cuEventDestroy_v2", "hipEventDestroy");
    call("cuEventRecord", "hipEventRecord", event, native_stream);
    return result;
}

} // namespace

void select(const engine& gpu) {
    const std::string name = gpu.name();
    const int index = std::stoi(name.substr(name.find(':') + 1));
    is_cuda = name.starts_with("cuda");
    void* found = nullptr;
    for (const char* file : {"libcuda.so.1", "libamdhip64.so.5", "libamdhip64.so.6", "libamdhip64.so.7"})
        if (found == nullptr && std::string_view(file).starts_with("libcuda") == is_cuda)
            found = dlopen(file, RTLD_NOW | RTLD_NOLOAD); // The one that the engine has loaded.
    library = found;
    if (!is_cuda)
        return call("", "hipSetDevice", index);
    int device = 0;
    void* context = nullptr;
    call("cuDeviceGet", "", &device, index);
    call("cuDevicePrimaryCtxRetain", "", &context, device);
    call("cuCtxSetCurrent", "", context);
}

bool has_context() {
    void* context = nullptr;
    call("cuCtxGetCurrent", "hipCtxGetCurrent", &context);
    return context != nullptr;
}

bool is_gpu_memory(const void* address) {
    constexpr int device_pointer_attribute = 3;
    void* on_device = nullptr;
    return try_call("cuPointerGetAttribute", "hipPointerGetAttribute", &on_device, device_pointer_attribute, address) ==
           0;
}

void copy(void* to, const void* from, std::size_t bytes, void* native_stream) {
    constexpr int hip_any_direction = 4;
    is_cuda ? call("cuMemcpyAsync", "", to, from, bytes, native_stream)
            : call("", "hipMemcpyAsync", to, from, bytes, hip_any_direction, native_stream);
}

std::shared_ptr<void> create_stream() {
    constexpr unsigned non_blocking = 1;
    void* stream = nullptr;
    call("cuStreamCreate", "hipStreamCreateWithFlags", &stream, non_blocking);
    return owned(stream, "cuStreamDestroy_v2", "hipStreamDestroy");
}

double time_on_gpu(void* native_stream, double seconds, const std::function<void()>& enqueue) {
    std::vector<double> times;
    for (double spent = 0; times.empty() || spent < seconds; spent += 2 * times.back()) {
        enqueue(); // Keeps the GPU busy while the timed one is on its way.
        const std::shared_ptr<void> start = record_event(native_stream);
        enqueue();
        const std::shared_ptr<void> end = record_event(native_stream);
        float milliseconds = 0;
        call("cuEventSynchronize", "hipEventSynchronize", end.get());
        call("cuEventElapsedTime", "hipEventElapsedTime", &milliseconds, start.get(), end.get());
        times.push_back(std::max(milliseconds * 1e-3, 1e-6));
    }
    std::ranges::sort(times);
    return times[times.size() / 2];
}

graph::graph(void* native_stream, const std::function<void()>& enqueue) : stream_(native_stream) {
    constexpr int strictest_mode = 0;
    const auto end_capture = [&] {
        void* captured = nullptr;
        call("cuStreamEndCapture", "hipStreamEndCapture", stream_, &captured);
        return owned(captured, "cuGraphDestroy", "hipGraphDestroy");
    };
    call("cuStreamBeginCapture_v2", "hipStreamBeginCapture", stream_, strictest_mode);
    try {
        enqueue();
    } catch (...) {
        end_capture();
        throw;
    }
    void* executable = nullptr;
    call("cuGraphInstantiateWithFlags", "hipGraphInstantiateWithFlags", &executable, end_capture().get(), 0ULL);
    executable_ = owned(executable, "cuGraphExecDestroy", "hipGraphExecDestroy");
}

void graph::launch() const { call("cuGraphLaunch", "hipGraphLaunch", executable_.get(), stream_); }

} // namespace primlet::vendor
