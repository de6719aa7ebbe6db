#include "cuda_loops.hpp"

#include <cub/device/device_reduce.cuh>
#include <cub/device/device_select.cuh>
#include <cuda_bf16.h>
#include <cuda_fp16.h>

#include <stdexcept>

namespace primlet::perf {
namespace {

void check(cudaError_t result) {
    if (result != cudaSuccess)
        throw std::runtime_error(cudaGetErrorString(result));
}

constexpr int copy_threads = 256;
constexpr int vectors_per_thread = 2;

__global__ void copy_vectors(uint4* to, const uint4* from, std::size_t count) {
    const std::size_t first = std::size_t{blockIdx.x} * copy_threads * vectors_per_thread + threadIdx.x;
    uint4 held[vectors_per_thread]{};
    for (int turn = 0; turn < vectors_per_thread; ++turn)
        if (first + turn * copy_threads < count)
            held[turn] = from[first + turn * copy_threads];
    for (int turn = 0; turn < vectors_per_thread; ++turn)
        if (first + turn * copy_threads < count)
            to[first + turn * copy_threads] = held[turn];
}

struct float_sum {
    __device__ float operator()(float a, float b) const { return a + b; }
};

template <class T>
cudaError_t sum_of(cub_workspace& workspace, const void* from, std::int64_t count, float* sum) {
    const auto queue = static_cast<cudaStream_t>(workspace.native_stream);
    const auto* const elements = static_cast<const T*>(from);
    if constexpr (std::is_same_v<T, float>)
        return cub::DeviceReduce::Sum(workspace.bytes, workspace.size, elements, sum, static_cast<int>(count), queue);
    else
        return cub::DeviceReduce::Reduce(workspace.bytes, workspace.size, elements, sum, static_cast<int>(count),
                                         float_sum{}, 0.0F, queue);
}

} // namespace

void copy_with_kernel(void* to, const void* from, std::size_t bytes, void* native_stream) {
    const std::size_t count = bytes / sizeof(uint4);
    const auto blocks = static_cast<unsigned>((count - 1) / (copy_threads * vectors_per_thread) + 1);
    copy_vectors<<<blocks, copy_threads, 0, static_cast<cudaStream_t>(native_stream)>>>(
        static_cast<uint4*>(to), static_cast<const uint4*>(from), count);
    check(cudaGetLastError());
}

void cub_sum(cub_workspace& workspace, const void* from, primlet_type type, std::int64_t count, float* sum) {
    const auto typed = type == PRIMLET_F16    ? sum_of<__half>
                       : type == PRIMLET_BF16 ? sum_of<__nv_bfloat16>
                                              : sum_of<float>;
    check(typed(workspace, from, count, sum));
}

void cub_select(cub_workspace& workspace, const std::uint32_t* from, const std::uint8_t* mask, std::int64_t count,
                std::uint32_t* to, std::int64_t* selected) {
    check(cub::DeviceSelect::Flagged(workspace.bytes, workspace.size, from, mask, to, selected, count,
                                     static_cast<cudaStream_t>(workspace.native_stream)));
}

} // namespace primlet::perf
