// These rows take only many rows of src, and leave the rest to those of neon_dotprod.
#include "cpu/gemm/tier/arm/byte_dots.hpp"
#include "cpu/gemm/tier/arm/matrix_walk.hpp"

namespace primlet::cpu::gemm::PRIMLET_TIER {

constexpr std::array rows{with_matrix_tiles<byte_dots, byte_dots>(exact_bytes),
                          with_matrix_tiles<byte_dots, byte_dots, summed::in_groups>(grouped_bytes),
                          with_matrix_tiles<nibble_dots, byte_dots, summed::in_groups>(grouped_nibbles)};
constinit const kernel_table kernels = table_of("neon_i8mm", rows);

} // namespace primlet::cpu::gemm::PRIMLET_TIER
