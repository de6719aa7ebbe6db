#include "cpu/gemm/tier/arm/byte_dots.hpp"

namespace primlet::cpu::gemm::PRIMLET_TIER {

constexpr auto rows = join_rows(
    with_tiles<byte_dots>(exact_bytes), with_tiles<byte_dots, tile_sizes::usual, summed::in_groups>(grouped_bytes),
    widening<raised_nibble_dots, byte_dots, summed::in_groups>(grouped_nibbles)[0],
    with_widened_tiles<byte_dots, summed::in_groups>(grouped_nibbles, widen_weights<nibble_dots>),
    block_code_rows<byte_dots, byte_dots>(grouped_bytes));
constinit const kernel_table kernels = table_of("neon_dotprod", rows);

} // namespace primlet::cpu::gemm::PRIMLET_TIER
