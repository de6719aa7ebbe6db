// The CUDA and HIP part of gpu/platform/platform.hpp.
#pragma once

#ifdef __HIPCC__
#include <hip/hip_runtime.h>
#define PRIMLET_KERNEL_ARGUMENT
#define PRIMLET_COLD PRIMLET_DEVICE // A real call would copy the kernel's arguments for each thread.
#define PRIMLET_BOUNDS(threads, blocks) __launch_bounds__(threads)
#else
#define PRIMLET_KERNEL_ARGUMENT __grid_constant__ // Or indexing it would make a copy for each thread.
#define PRIMLET_COLD inline __device__ __noinline__
#define PRIMLET_BOUNDS(threads, blocks) __launch_bounds__(threads, blocks)
#endif

#define PRIMLET_DEVICE __device__ __forceinline__
#define PRIMLET_SHARED __shared__
#define PRIMLET_UNROLL _Pragma("unroll")
#define PRIMLET_NO_UNROLL _Pragma("unroll 1")

namespace primlet::gpu {

PRIMLET_DEVICE int thread_index() { return static_cast<int>(threadIdx.x); }
PRIMLET_DEVICE int block_threads() { return static_cast<int>(blockDim.x); }
PRIMLET_DEVICE void barrier() { __syncthreads(); }
PRIMLET_DEVICE bool any_in_block(bool flag) { return __syncthreads_or(flag ? 1 : 0) != 0; }
PRIMLET_DEVICE int count_ones(std::uint32_t word) { return static_cast<int>(__popc(word)); }
PRIMLET_DEVICE void atomic_max(std::int32_t* address, std::int32_t value) { atomicMax(address, value); }

PRIMLET_DEVICE std::int32_t compare_and_swap(std::int32_t* address, std::int32_t expected, std::int32_t value) {
    return atomicCAS(address, expected, value);
}

PRIMLET_DEVICE std::uint32_t pick_bytes(std::uint32_t low, std::uint32_t high, std::uint32_t picks) {
#ifdef __HIPCC__
    const std::uint32_t spread = (picks & 7) | (picks & 0x70) << 4 | (picks & 0x700) << 8 | (picks & 0x7000) << 12;
    return __builtin_amdgcn_perm(high, low, spread);
#else
    return __byte_perm(low, high, picks);
#endif
}

#ifdef __HIPCC__

PRIMLET_DEVICE int lane_count() { return warpSize; }
PRIMLET_DEVICE std::uint32_t exchange_word(std::uint32_t word, int distance) { return __shfl_xor(word, distance); }
PRIMLET_DEVICE float quick_exp2(float x) { return exp2f(x); }
PRIMLET_DEVICE float quick_reciprocal(float x) { return __builtin_amdgcn_rcpf(x); }
PRIMLET_DEVICE float half_to_float(std::uint16_t bits) { return __builtin_bit_cast(_Float16, bits); }
PRIMLET_DEVICE std::uint16_t float_to_half(float x) { return __builtin_bit_cast(std::uint16_t, _Float16(x)); }

#else

PRIMLET_DEVICE int lane_count() { return 32; }
PRIMLET_DEVICE std::uint32_t exchange_word(std::uint32_t word, int distance) {
    return __shfl_xor_sync(0xFFFFFFFF, word, distance);
}

PRIMLET_DEVICE std::uint32_t shared_offset(const void* address) {
    return static_cast<std::uint32_t>(__cvta_generic_to_shared(address));
}

PRIMLET_DEVICE float quick_exp2(float x) {
    asm("ex2.approx.ftz.f32 %0, %0;" : "+f"(x));
    return x;
}

PRIMLET_DEVICE float quick_reciprocal(float x) {
    asm("rcp.approx.ftz.f32 %0, %0;" : "+f"(x));
    return x;
}

PRIMLET_DEVICE float half_to_float(std::uint16_t bits) {
    float x;
    asm("cvt.f32.f16 %0, %1;" : "=f"(x) : "h"(bits));
    return x;
}

PRIMLET_DEVICE std::uint16_t float_to_half(float x) {
    std::uint16_t bits;
    asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(x));
    return bits;
}

#if __CUDA_ARCH__ >= 800
#define PRIMLET_HAS_BF16
PRIMLET_DEVICE std::uint16_t float_to_bf16(float x) {
    std::uint16_t bits;
    asm("cvt.rn.bf16.f32 %0, %1;" : "=h"(bits) : "f"(x));
    return bits;
}
#endif

#if __CUDA_ARCH__ >= 890
#define PRIMLET_HAS_FP8
PRIMLET_DEVICE std::uint16_t saturated_fp8_pair(float low, float high, bool is_e4m3) {
    std::uint16_t codes;
    if (is_e4m3)
        asm("cvt.rn.satfinite.e4m3x2.f32 %0, %1, %2;" : "=h"(codes) : "f"(high), "f"(low));
    else
        asm("cvt.rn.satfinite.e5m2x2.f32 %0, %1, %2;" : "=h"(codes) : "f"(high), "f"(low));
    return codes;
}
#endif

#endif

PRIMLET_DEVICE std::byte* shared_memory() {
    extern __shared__ __attribute__((aligned(1024))) std::byte dynamic_shared[];
    return dynamic_shared;
}

PRIMLET_DEVICE void copy_to_shared(void* to, const void* from, bool reads = true) {
#if __CUDA_ARCH__ >= 800
    asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(shared_offset(to)), "l"(from),
                 "r"(reads ? 16 : 0)
                 : "memory");
#else
    *static_cast<uint4*>(to) = reads ? *static_cast<const uint4*>(from) : make_uint4(0, 0, 0, 0);
#endif
}

PRIMLET_DEVICE void commit_copies() {
#if __CUDA_ARCH__ >= 800
    asm volatile("cp.async.commit_group;" ::: "memory");
#endif
}

template <int Later>
PRIMLET_DEVICE void await_copies() {
#if __CUDA_ARCH__ >= 800
    asm volatile("cp.async.wait_group %0;" ::"n"(Later) : "memory");
#endif
}

PRIMLET_DEVICE void await_earlier_kernels() {
#if __CUDA_ARCH__ >= 900
    asm volatile("griddepcontrol.wait;" ::: "memory");
#endif
}

PRIMLET_DEVICE void release_later_kernels() {
#if __CUDA_ARCH__ >= 900
    asm volatile("griddepcontrol.launch_dependents;" ::: "memory");
#endif
}

PRIMLET_DEVICE void spill_to_shared_memory() {
#if defined(__CUDA_ARCH__) && __CUDACC_VER_MAJOR__ >= 13
    asm volatile(".pragma \"enable_smem_spilling\";");
#endif
}

PRIMLET_DEVICE void prefetch([[maybe_unused]] const void* address) {
#if __CUDA_ARCH__ >= 900
    asm volatile("prefetch.L2 [%0];" ::"l"(address));
#endif
}

template <class T>
PRIMLET_DEVICE T* settled(T* address) {
#ifdef __CUDA_ARCH__
    asm("" : "+l"(address));
    __builtin_assume(__isGlobal(address));
#endif
    return address;
}

/// The most that a unit holds.
#if __CUDA_ARCH__ == 750
constexpr int unit_threads = 1024;
#elif __CUDA_ARCH__ <= 800 || __CUDA_ARCH__ == 900 || __CUDA_ARCH__ / 100 == 10
constexpr int unit_threads = 2048;
#else
constexpr int unit_threads = 1536;
#endif

/// A kernel may name how many of its blocks a unit must hold, which limits its registers.
template <class Kernel>
constexpr int least_blocks = 1;

template <class Kernel>
    requires(Kernel::least_blocks > 0)
constexpr int least_blocks<Kernel> =
    Kernel::least_blocks * Kernel::most_threads <= unit_threads ? Kernel::least_blocks
                                                                : unit_threads / Kernel::most_threads;

/// A kernel may also decline to be launched before the one ahead of it ends.
template <class Kernel>
constexpr bool starts_late = false;

template <class Kernel>
    requires(Kernel::starts_late)
constexpr bool starts_late<Kernel> = Kernel::starts_late;

/// Or it may use the time, and call await_earlier_kernels() itself.
template <class Kernel>
constexpr bool waits_itself = false;

template <class Kernel>
    requires(Kernel::waits_itself)
constexpr bool waits_itself<Kernel> = Kernel::waits_itself;

/// And it may call release_later_kernels() itself.
template <class Kernel>
constexpr bool releases_itself = requires { requires Kernel::releases_itself; };

template <class Kernel>
__global__ void PRIMLET_BOUNDS(Kernel::most_threads, least_blocks<Kernel>)
    run_kernel(PRIMLET_KERNEL_ARGUMENT const Kernel kernel, std::int64_t first_block) {
    if constexpr (!releases_itself<Kernel>)
        release_later_kernels();
    if constexpr (!waits_itself<Kernel>)
        await_earlier_kernels();
    kernel(first_block + blockIdx.x);
}

template <class Kernel>
void launch_blocks(native_stream stream, Kernel kernel, std::int64_t first, std::int64_t count, int threads) {
    void* arguments[]{&kernel, &first};
    runtime::launch(stream, reinterpret_cast<const void*>(&run_kernel<Kernel>), count, threads, shared_bytes<Kernel>,
                    arguments, !starts_late<Kernel>);
}

} // namespace primlet::gpu

#ifndef __HIPCC__
#include "gpu/platform/tensor_cores.hpp"
#endif
