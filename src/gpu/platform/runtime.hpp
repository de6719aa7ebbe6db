// The vendor's runtime library. Every call acts on the current device, and throws if it fails.
#pragma once

#include "gpu/machine.hpp"

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>

namespace primlet::gpu::runtime {

struct device_description {
    std::string model;
    std::string architecture;
    machine layout;
    std::int64_t shared_bytes; ///< Of a unit.
    std::int64_t l2_bytes;
};

/// What owner_of gives for memory that no device owns.
constexpr int every_device = -1;
constexpr int no_device = -2;

/// "cuda" or "rocm".
const char* backend_name();

/// At least 1. Otherwise it says whether the driver or the GPU is missing.
int device_count();
device_description describe(int device);
int current_device();

/// Makes a device current, and then puts back what the thread had. It creates no context on any other device.
class device_scope {
public:
    explicit device_scope(int device);
    device_scope(const device_scope&) = delete;
    device_scope& operator=(const device_scope&) = delete;
    ~device_scope();

private:
    std::optional<std::uintptr_t> previous_; ///< A CUDA context or a HIP device. It is empty if nothing was changed.
};

std::byte* allocate(std::size_t bytes);
void release(std::byte* memory, int device) noexcept;

/// The host's memory, which every device reaches at the same address. It may be allocated during a capture.
std::byte* allocate_pinned(std::size_t bytes);
void release_pinned(std::byte* memory, int device) noexcept;

/// The device on which kernels that are queued on this stream may use an address.
int owner_of(const void* address, native_stream stream);

native_stream create_stream();
void destroy_stream(native_stream stream, int device) noexcept;
void synchronize(native_stream stream);
bool is_capturing(native_stream stream);

/// A graph that is ready to run.
using native_graph = void*;

void begin_capture(native_stream stream);
native_graph end_capture(native_stream stream);
void replay(native_graph graph, native_stream stream);
void destroy_graph(native_graph graph, int device) noexcept;

/// In stream order, between any two kinds of memory.
void copy(native_stream stream, void* to, const void* from, std::size_t bytes);

/// `kernel` is a __global__ function. If it `starts_early`, from sm_90 on it is set up while the one before it runs,
/// and must wait for that itself.
void launch(native_stream stream, const void* kernel, std::int64_t blocks, int threads, int shared_bytes,
            void** arguments, bool starts_early);

} // namespace primlet::gpu::runtime
