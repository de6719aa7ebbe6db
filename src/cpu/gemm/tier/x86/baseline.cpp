#include "cpu/gemm/tier/floats.hpp"
#include "cpu/gemm/tier/integers.hpp"

namespace primlet::cpu::gemm::PRIMLET_TIER {

constexpr auto rows = join_rows(f32_rows, s16_rows, grouped_s16_rows<8>, grouped_s16_rows<4>,
                                block_code_rows<s16_from_codes<8>, s16_product>(grouped_s16_rows<8>[1]));
constinit const kernel_table kernels = table_of("baseline", rows);

} // namespace primlet::cpu::gemm::PRIMLET_TIER
