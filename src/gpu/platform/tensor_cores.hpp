// NVIDIA's tensor cores, from sm_80. A kernel that uses them is launched only if machine::has_tensor_cores.
//
// A fragment is the part of a matrix that one of 32 lanes holds. Where g = lane / 4 and t = lane % 4, and each word
// holds two neighbours along k:
//   a, 16 x 16      (row g, k = 2t), (g + 8, 2t), (g, 2t + 8), (g + 8, 2t + 8)
//   b, 16 x 8       (k = 2t, column g), (2t + 8, g)
//   sums, 16 x 8    (row g, column 2t), (g, 2t + 1), (g + 8, 2t), (g + 8, 2t + 1)
#pragma once

#define PRIMLET_HAS_TENSOR_CORES

namespace primlet::gpu {

/// sums += a x b, where `Type` is bf16 or f16. The sum is truncated, not rounded.
template <primlet_type Type>
PRIMLET_DEVICE void multiply_fragments([[maybe_unused]] float* sums, [[maybe_unused]] const std::uint32_t* a,
                                       [[maybe_unused]] const std::uint32_t* b) {
#if __CUDA_ARCH__ >= 800
#define PRIMLET_MMA(type)                                                                                              \
    asm("mma.sync.aligned.m16n8k16.row.col.f32." type "." type ".f32 {%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, "          \
        "{%0,%1,%2,%3};"                                                                                               \
        : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])                                                   \
        : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b[0]), "r"(b[1]))
    if constexpr (Type == PRIMLET_BF16)
        PRIMLET_MMA("bf16");
    else
        PRIMLET_MMA("f16");
#undef PRIMLET_MMA
#endif
}

/// A word of a fragment.
template <primlet_type Type>
PRIMLET_DEVICE std::uint32_t rounded_pair([[maybe_unused]] float low, [[maybe_unused]] float high) {
    std::uint32_t word = 0;
#if __CUDA_ARCH__ >= 800
    if constexpr (Type == PRIMLET_BF16)
        asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(word) : "f"(high), "f"(low));
    else
        asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(word) : "f"(high), "f"(low));
#endif
    return word;
}

/// Loads four 8 x 8 matrices of 16-bit elements from shared memory. Lane l names row l % 8 of matrix l / 8, which is an
/// aligned vector. Word i gets elements 2t and 2t + 1 of row g of matrix i, or of its column g if it `Transposes`.
template <bool Transposes>
PRIMLET_DEVICE void load_fragments([[maybe_unused]] std::uint32_t* words, [[maybe_unused]] const void* row) {
#if __CUDA_ARCH__ >= 800
#define PRIMLET_LDMATRIX(order)                                                                                        \
    asm volatile("ldmatrix.sync.aligned.m8n8.x4" order ".shared.b16 {%0,%1,%2,%3}, [%4];"                              \
                 : "=r"(words[0]), "=r"(words[1]), "=r"(words[2]), "=r"(words[3])                                      \
                 : "r"(shared_offset(row))                                                                             \
                 : "memory")
    if constexpr (Transposes)
        PRIMLET_LDMATRIX(".trans");
    else
        PRIMLET_LDMATRIX("");
#undef PRIMLET_LDMATRIX
#endif
}

} // namespace primlet::gpu
