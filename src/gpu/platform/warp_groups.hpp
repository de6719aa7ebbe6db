// Hopper's products of four warps at once, which read b straight from shared memory. Each warp has 16 rows of a and of
// the sums, as fragments of tensor_cores.hpp. Elsewhere this header is empty.
#pragma once

#include "gpu/platform/platform.hpp"

#ifdef __CUDA_ARCH_FEAT_SM90_ALL
#define PRIMLET_HAS_WARP_GROUPS

namespace primlet::gpu {

/// Lets those products see what this thread has put in shared memory, after the next barrier.
PRIMLET_DEVICE void publish_to_warp_groups() { asm volatile("fence.proxy.async.shared::cta;" ::: "memory"); }

/// Runs start(), which starts products of `a` into these sums, then meanwhile(), and waits for them.
template <int Count, int Words, class Start, class Meanwhile>
PRIMLET_DEVICE void run_group_products(float (&sums)[Count], std::uint32_t (&a)[Words], Start start,
                                       Meanwhile meanwhile) {
    const auto pin_sums = [&] { // The compiler must not move its own use of them across the products.
        PRIMLET_UNROLL
        for (int index = 0; index < Count; ++index)
            asm volatile("" : "+f"(sums[index])::"memory");
    };
    pin_sums();
    PRIMLET_UNROLL
    for (int index = 0; index < Words; ++index)
        asm volatile("" : "+r"(a[index]));
    asm volatile("wgmma.fence.sync.aligned;" ::: "memory");
    start();
    asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory");
    meanwhile();
    asm volatile("wgmma.wait_group.sync.aligned 0;" ::: "memory");
    pin_sums();
}

/// Starts sums = a x b, plus sums if it `adds`, for 16 of k and 64 columns, which are 8 fragments of sums. `b` lies in
/// a tile whose rows have 128 bytes, and whose vector v of row r is at place v ^ r % 8. Those rows are b's columns, or
/// its rows if it `Transposes`.
template <primlet_type Type, bool Transposes>
PRIMLET_DEVICE void start_group_product(float* sums, const std::uint32_t* a, const void* b, bool adds) {
    constexpr std::uint64_t eight_rows = 1024 / 16;
    constexpr std::uint64_t swizzled = std::uint64_t{1} << 62;
    const std::uint64_t descriptor = swizzled | eight_rows << 32 | eight_rows << 16 | (shared_offset(b) & 0x3FFFF) >> 4;
#define PRIMLET_FRAGMENT(at) "+f"(sums[at]), "+f"(sums[at + 1]), "+f"(sums[at + 2]), "+f"(sums[at + 3])
#define PRIMLET_WGMMA(type)                                                                                            \
    asm volatile("{.reg .pred adds; setp.ne.b32 adds, %37, 0;\n"                                                       \
                 "wgmma.mma_async.sync.aligned.m64n64k16.f32." type "." type                                           \
                 " {%0,%1,%2,%3,%4,%5,%6,%7,%8,%9,%10,%11,%12,%13,%14,%15,%16,%17,%18,%19,%20,%21,%22,%23,"            \
                 "%24,%25,%26,%27,%28,%29,%30,%31}, {%32,%33,%34,%35}, %36, adds, 1, 1, %38;}"                         \
                 : PRIMLET_FRAGMENT(0), PRIMLET_FRAGMENT(4), PRIMLET_FRAGMENT(8), PRIMLET_FRAGMENT(12),                \
                   PRIMLET_FRAGMENT(16), PRIMLET_FRAGMENT(20), PRIMLET_FRAGMENT(24), PRIMLET_FRAGMENT(28)              \
                 : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "l"(descriptor), "r"(adds ? 1 : 0),                     \
                   "n"(Transposes ? 1 : 0))
    if constexpr (Type == PRIMLET_BF16)
        PRIMLET_WGMMA("bf16");
    else
        PRIMLET_WGMMA("f16");
#undef PRIMLET_WGMMA
#undef PRIMLET_FRAGMENT
}

} // namespace primlet::gpu
#endif
