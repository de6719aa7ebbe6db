// The product of bf16 pairs, with AVX-512 BF16.
#include "cpu/matmul/tier/families.hpp"
#include "cpu/matmul/tier/rescale.hpp"

namespace primlet::cpu::PRIMLET_TIER {
namespace {

struct pair_product : whole_words<vfloat, 2> {
    static constexpr bool takes_ragged_src = true;
    static constexpr bool has_long_latency = true; // A Zen 5 starts two a cycle, and each takes six.

    PRIMLET_INLINE static void add(vfloat& sum, vfloat src, vfloat weights) {
        asm("vdpbf16ps %2, %1, %0" : "+v"(sum.data) : "v"(src.data), "v"(weights.data));
    }
};

} // namespace

constinit const product_kernels bf16_gemm{src_form::bf16, &family_of<pair_product, tile_sizes::usual>, nullptr, nullptr,
                                          0.6F};
constinit const rescale_kernel rescale = rescale_tile;

} // namespace primlet::cpu::PRIMLET_TIER
