// HIP mirrors the CUDA runtime, so one source serves both.
#include "gpu/platform/runtime.hpp"

#include "core/error.hpp"
#include "gpu/platform/gemm_library.hpp"

#include <algorithm>
#include <fcntl.h>
#include <mutex>
#include <tuple>
#include <unistd.h>

#ifdef PRIMLET_GPU_ROCM
#include <hip/hip_runtime_api.h>
#include <hip/hip_version.h>
#define VENDOR(name) hip##name
#else
#include <cuda.h>
#include <cuda_runtime_api.h>
#define VENDOR(name) cuda##name
#endif

namespace primlet::gpu::runtime {
namespace {

using status = VENDOR(Error_t);

#ifdef PRIMLET_GPU_ROCM
using properties = hipDeviceProp_t;
using pointer_attributes = hipPointerAttribute_t;
constexpr const char* name = "rocm";
constexpr const char* maker = "AMD";
constexpr status no_kernel_image = hipErrorNoBinaryForGpu;

std::string architecture_of(const properties& device) { return device.gcnArchName; }
std::int64_t shared_bytes_of(const properties& device) { return device.maxSharedMemoryPerMultiProcessor; }
int block_shared_bytes_of(const properties& device) { return static_cast<int>(device.sharedMemPerBlock); }
bool has_tensor_cores(const properties& /*device*/) { return false; }
status pin(void** memory, std::size_t bytes) { return hipHostMalloc(memory, bytes, hipHostMallocPortable); }
status unpin(void* memory) { return hipHostFree(memory); }

bool is_on_one_device(const pointer_attributes& memory) {
#if HIP_VERSION_MAJOR < 6
    return memory.memoryType == hipMemoryTypeDevice && memory.isManaged == 0;
#else
    return memory.type == hipMemoryTypeDevice && memory.isManaged == 0;
#endif
}
#else
using properties = cudaDeviceProp;
using pointer_attributes = cudaPointerAttributes;
constexpr const char* name = "cuda";
constexpr const char* maker = "NVIDIA";
constexpr status no_kernel_image = cudaErrorNoKernelImageForDevice;

std::string architecture_of(const properties& device) { return core::text("sm_", device.major, device.minor); }
std::int64_t shared_bytes_of(const properties& device) { return device.sharedMemPerMultiprocessor; }
int block_shared_bytes_of(const properties& device) { return static_cast<int>(device.sharedMemPerBlockOptin); }
bool has_tensor_cores(const properties& device) {
    return std::min(device.major * 10, PRIMLET_NEWEST_CUDA_ARCHITECTURE) >= 80;
}
status pin(void** memory, std::size_t bytes) { return cudaHostAlloc(memory, bytes, cudaHostAllocPortable); }
status unpin(void* memory) { return cudaFreeHost(memory); }
bool is_on_one_device(const pointer_attributes& memory) { return memory.type == cudaMemoryTypeDevice; }
#endif

/// Leaves no error behind for the next call to find.
void forget_error() { std::ignore = VENDOR(GetLastError)(); }

void check(status result, const char* action) {
    if (result == VENDOR(Success))
        return;
    forget_error();
    if (result == no_kernel_image)
        core::fail(PRIMLET_BACKEND_UNAVAILABLE, "the ", name, " module was not built for this GPU's architecture");
    core::fail(result == VENDOR(ErrorMemoryAllocation) ? PRIMLET_OUT_OF_MEMORY : PRIMLET_DEVICE_FAILURE, "could not ",
               action, ": ", VENDOR(GetErrorString)(result));
}

VENDOR(Stream_t) typed(native_stream stream) { return static_cast<VENDOR(Stream_t)>(stream); }

#ifndef PRIMLET_GPU_ROCM
/// The driver is reached through the runtime, so that the module loads on a machine without one.
template <class Function>
Function* driver_function(const char* symbol) {
    void* address = nullptr;
#if CUDART_VERSION >= 12050
    check(cudaGetDriverEntryPointByVersion(symbol, &address, 12000, cudaEnableDefault, nullptr), "reach the driver");
#else
    check(cudaGetDriverEntryPoint(symbol, &address, cudaEnableDefault, nullptr), "reach the driver");
#endif
    return reinterpret_cast<Function*>(address);
}

struct context_functions {
    decltype(cuCtxGetCurrent)* get = driver_function<decltype(cuCtxGetCurrent)>("cuCtxGetCurrent");
    decltype(cuCtxSetCurrent)* set = driver_function<decltype(cuCtxSetCurrent)>("cuCtxSetCurrent");
};

const context_functions& contexts() {
    static const context_functions found;
    return found;
}

/// A kernel's limit only rises, since another thread or a graph may be about to launch it with more.
void allow_shared_memory(const void* kernel, int bytes) {
    static std::mutex lock;
    const std::scoped_lock held{lock};
    cudaFuncAttributes present{};
    check(cudaFuncGetAttributes(&present, kernel), "load a kernel");
    if (present.maxDynamicSharedSizeBytes < bytes)
        check(cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize, bytes),
              "size a kernel's shared memory");
}
#endif

/// The system refuses to copy from an address that is not readable, where a load would raise a signal.
bool host_can_read(const void* address) {
    std::array<int, 2> ends{};
    if (pipe2(ends.data(), O_CLOEXEC) != 0)
        core::fail(PRIMLET_RUNTIME_ERROR, "could not open a pipe to check a pointer");
    const bool is_readable = write(ends[1], address, 1) == 1;
    std::ranges::for_each(ends, close);
    return is_readable;
}

/// A destructor has nobody to tell. This fails only after the device has, or once the runtime is shutting down.
template <class Action>
void clean_up_on(int device, Action action) noexcept try {
    const device_scope scope{device};
    check(action(), "clean up");
} catch (const std::exception&) { // NOLINT(bugprone-empty-catch): see above
}

} // namespace

const char* backend_name() { return name; }

int device_count() {
    int count = 0;
    const status result = VENDOR(GetDeviceCount)(&count);
    if (result == VENDOR(Success) && count > 0)
        return count;
    forget_error();
    if (result == VENDOR(Success) || result == VENDOR(ErrorNoDevice) || result == VENDOR(ErrorInvalidDevice))
        core::fail(PRIMLET_BACKEND_UNAVAILABLE, name, " found no ", maker, " GPU");
    core::fail(PRIMLET_BACKEND_UNAVAILABLE, name, " found no usable ", maker,
               " driver: ", VENDOR(GetErrorString)(result));
}

device_description describe(int device) {
    properties found{};
    check(VENDOR(GetDeviceProperties)(&found, device), "query the GPU");
    return {found.name,
            architecture_of(found),
            {found.multiProcessorCount, found.warpSize, found.maxThreadsPerMultiProcessor, has_tensor_cores(found),
             block_shared_bytes_of(found)},
            shared_bytes_of(found),
            found.l2CacheSize};
}

int current_device() {
    int device = 0;
    check(VENDOR(GetDevice)(&device), "find the current GPU");
    return device;
}

#ifdef PRIMLET_GPU_ROCM
device_scope::device_scope(int device) {
    if (const int current = current_device(); current != device) {
        check(hipSetDevice(device), "select the GPU");
        previous_ = current;
    }
}

device_scope::~device_scope() {
    if (previous_ && hipSetDevice(static_cast<int>(*previous_)) != hipSuccess)
        forget_error();
}
#else
// A thread that has used no GPU counts as being on the first, and selecting that one again would create its context.
// So it is the context that is put back, even if there was none.
device_scope::device_scope(int device) {
    CUcontext current = nullptr;
    contexts().get(&current);
    if (current == nullptr || current_device() != device) {
        check(cudaSetDevice(device), "select the GPU");
        previous_ = reinterpret_cast<std::uintptr_t>(current);
    }
}

// NOLINTNEXTLINE(bugprone-exception-escape): the constructor has already found the functions
device_scope::~device_scope() {
    if (previous_)
        contexts().set(reinterpret_cast<CUcontext>(*previous_));
}
#endif

std::byte* allocate(std::size_t bytes) {
    void* memory = nullptr;
    check(VENDOR(Malloc)(&memory, bytes), core::text("allocate ", bytes, " bytes of GPU memory").c_str());
    return static_cast<std::byte*>(memory);
}

void release(std::byte* memory, int device) noexcept {
    clean_up_on(device, [=] { return VENDOR(Free)(memory); });
}

std::byte* allocate_pinned(std::size_t bytes) {
    // A capture forbids allocations unless the thread says that they are no part of it.
    VENDOR(StreamCaptureMode) mode = VENDOR(StreamCaptureModeRelaxed);
    check(VENDOR(ThreadExchangeStreamCaptureMode)(&mode), "step out of a capture");
    void* memory = nullptr;
    const status result = pin(&memory, bytes);
    check(VENDOR(ThreadExchangeStreamCaptureMode)(&mode), "return to a capture");
    check(result, core::text("allocate ", bytes, " bytes of pinned memory").c_str());
    return static_cast<std::byte*>(memory);
}

void release_pinned(std::byte* memory, int device) noexcept {
    clean_up_on(device, [=] { return unpin(memory); });
}

void destroy_stream(native_stream stream, int device) noexcept {
    clean_up_on(device, [=] { return VENDOR(StreamDestroy)(typed(stream)); });
}

int owner_of(const void* address, native_stream stream) {
    pointer_attributes memory{};
    const status result = VENDOR(PointerGetAttributes)(&memory, address);
    if (result == VENDOR(ErrorInvalidValue)) // Older runtimes say this of plain host memory.
        forget_error();
    else
        check(result, "query a pointer");
    if (result == VENDOR(Success) && is_on_one_device(memory))
        return memory.device;
    // A stream-ordered allocation within a capture is only an address until its graph runs, so the runtime does not
    // know it. Unlike the host's memory, the host cannot read it.
    return memory.devicePointer == address || (is_capturing(stream) && !host_can_read(address)) ? every_device
                                                                                                : no_device;
}

native_stream create_stream() {
    VENDOR(Stream_t) stream = nullptr;
    check(VENDOR(StreamCreate)(&stream), "create a stream");
    return stream;
}

void synchronize(native_stream stream) { check(VENDOR(StreamSynchronize)(typed(stream)), "finish the stream's work"); }

bool is_capturing(native_stream stream) {
    VENDOR(StreamCaptureStatus) capture{};
    check(VENDOR(StreamIsCapturing)(typed(stream), &capture), "query the stream");
    return capture != VENDOR(StreamCaptureStatusNone);
}

void begin_capture(native_stream stream) {
    check(VENDOR(StreamBeginCapture)(typed(stream), VENDOR(StreamCaptureModeRelaxed)), "begin a graph");
}

native_graph end_capture(native_stream stream) {
    VENDOR(Graph_t) recorded = nullptr;
    check(VENDOR(StreamEndCapture)(typed(stream), &recorded), "end the graph");
    VENDOR(GraphExec_t) ready = nullptr;
    const status result = VENDOR(GraphInstantiateWithFlags)(&ready, recorded, 0);
    std::ignore = VENDOR(GraphDestroy)(recorded);
    check(result, "prepare the graph");
    return ready;
}

void replay(native_graph graph, native_stream stream) {
    check(VENDOR(GraphLaunch)(static_cast<VENDOR(GraphExec_t)>(graph), typed(stream)), "replay the graph");
}

void destroy_graph(native_graph graph, int device) noexcept {
    clean_up_on(device, [=] { return VENDOR(GraphExecDestroy)(static_cast<VENDOR(GraphExec_t)>(graph)); });
}

void copy(native_stream stream, void* to, const void* from, std::size_t bytes) {
    check(VENDOR(MemcpyAsync)(to, from, bytes, VENDOR(MemcpyDefault), typed(stream)), "copy memory");
}

void launch(native_stream stream, const void* kernel, std::int64_t blocks, int threads, int shared_bytes,
            void** arguments, [[maybe_unused]] bool starts_early) {
    const dim3 grid(static_cast<unsigned>(blocks));
#ifdef PRIMLET_GPU_ROCM
    check(hipLaunchKernel(kernel, grid, dim3(threads), arguments, shared_bytes, typed(stream)), "launch a kernel");
#else
    // The code that this device runs may have been built for an older one, without the wait. All kernels are alike.
    thread_local int known_device = -1;
    thread_local bool kernels_wait = false;
    if (const int device = current_device(); device != known_device) {
        cudaFuncAttributes built{};
        check(cudaFuncGetAttributes(&built, kernel), "load a kernel");
        kernels_wait = built.ptxVersion >= 90;
        known_device = device;
    }
    if (shared_bytes > 32 << 10) // A kernel must ask for more than 48 KiB, which counts its static arrays too.
        allow_shared_memory(kernel, shared_bytes);
    cudaLaunchAttribute overlap{};
    overlap.id = cudaLaunchAttributeProgrammaticStreamSerialization;
    overlap.val.programmaticStreamSerializationAllowed = 1;
    const cudaLaunchConfig_t launch{grid,          dim3(threads), static_cast<std::size_t>(shared_bytes),
                                    typed(stream), &overlap,      starts_early && kernels_wait ? 1U : 0U};
    check(cudaLaunchKernelExC(&launch, kernel, arguments), "launch a kernel");
#endif
}

} // namespace primlet::gpu::runtime

#ifdef PRIMLET_GPU_ROCM
const primlet::gpu::gemm_library* primlet::gpu::gemm_library::find() { return nullptr; }
#endif
