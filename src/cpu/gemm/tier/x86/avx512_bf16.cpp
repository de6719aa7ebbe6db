// The product of bf16 pairs, with AVX-512 BF16.
#include "cpu/gemm/tier/rescale.hpp"
#include "cpu/gemm/tier/rows.hpp"

namespace primlet::cpu::gemm::PRIMLET_TIER {

struct pair_product : whole_words<vfloat, 2> {
    static constexpr bool takes_ragged_src = true;
    static constexpr bool has_long_latency = true; // A Zen 5 starts two a cycle, and each takes six.

    PRIMLET_INLINE static void add(vfloat& sum, vfloat src, vfloat weights) {
        asm("vdpbf16ps %2, %1, %0" : "+v"(sum.data) : "v"(src.data), "v"(weights.data));
    }
};

constexpr std::array rows{with_tiles<pair_product>({.src = src_form::bf16, .format = &formats::bf16, .cost = 0.6F})};
constinit const kernel_table kernels = table_of("avx512_bf16", rows, rescale_tile);

} // namespace primlet::cpu::gemm::PRIMLET_TIER
