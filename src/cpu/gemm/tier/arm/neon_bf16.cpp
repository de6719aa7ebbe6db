// The product of bf16 pairs, with BFMMLA and BFDOT.
#include "cpu/gemm/tier/arm/matrix_walk.hpp"
#include "cpu/gemm/tier/rescale.hpp"

namespace primlet::cpu::gemm::PRIMLET_TIER {

struct bf16_dots : whole_words<vfloat, 2> {
    PRIMLET_INLINE static void add(vfloat& sum, auto src, vfloat weights) { add_bf16_pairs(sum, src, weights); }
};

constexpr kernel pairs{.src = src_form::bf16, .format = &formats::bf16, .cost = 0.5F};
constexpr std::array rows{with_matrix_tiles<bf16_dots, bf16_dots>(pairs), with_tiles<bf16_dots>(pairs)};
constinit const kernel_table kernels = table_of("neon_bf16", rows, rescale_tile);

} // namespace primlet::cpu::gemm::PRIMLET_TIER
