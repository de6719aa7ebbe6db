#include "cpu/gemm/tier/x86/vnni.hpp"

namespace primlet::cpu::gemm::PRIMLET_TIER {

constexpr auto rows = vnni_rows();
constinit const kernel_table kernels = table_of("avx2_vnni", rows);

} // namespace primlet::cpu::gemm::PRIMLET_TIER
