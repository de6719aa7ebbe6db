// The tiers that have a table of kernels.
#pragma once

#include "cpu/gemm/kernel.hpp"

#include <array>

namespace primlet::cpu::gemm {

PRIMLET_DECLARE_PER_TIER(kernel_table, kernels)
PRIMLET_DECLARE_IN_TIER(avx2_vnni, kernel_table, kernels)
PRIMLET_DECLARE_IN_TIER(avx512_vnni, kernel_table, kernels)
PRIMLET_DECLARE_IN_TIER(avx512_bf16, kernel_table, kernels)
PRIMLET_DECLARE_IN_TIER(avx512_amx, kernel_table, kernels)
PRIMLET_DECLARE_IN_TIER(neon_dotprod, kernel_table, kernels)
PRIMLET_DECLARE_IN_TIER(neon_i8mm, kernel_table, kernels)
PRIMLET_DECLARE_IN_TIER(neon_bf16, kernel_table, kernels)

/// The best comes first, and those that the processor lacks are null. The tables of baseline, avx2 and avx512 have a
/// row for every product, so no search goes on to narrower vectors.
inline auto tables_for(const isa& set) {
    return std::array{avx512_amx::kernels_if_usable(set),   avx512_bf16::kernels_if_usable(set),
                      avx512_vnni::kernels_if_usable(set),  avx512::kernels_if_usable(set),
                      avx2_vnni::kernels_if_usable(set),    avx2::kernels_if_usable(set),
                      neon_bf16::kernels_if_usable(set),    neon_i8mm::kernels_if_usable(set),
                      neon_dotprod::kernels_if_usable(set), baseline::kernels_if_usable(set)};
}

} // namespace primlet::cpu::gemm
