#include "cpu/gemm/tier/x86/avx.hpp"

namespace primlet::cpu::gemm::PRIMLET_TIER {

constinit const kernel_table kernels = table_of("avx512", avx_rows);

} // namespace primlet::cpu::gemm::PRIMLET_TIER
