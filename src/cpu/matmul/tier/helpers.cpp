#include "cpu/matmul/tier/pack.hpp"
#include "cpu/matmul/tier/rescale.hpp"
#include "cpu/matmul/tier/src_rows.hpp"
#include "cpu/matmul/tier/steps.hpp"

namespace primlet::cpu::PRIMLET_TIER {

constinit const gemm_helpers helpers{copy_matrix,  transpose_words, interleave, sum_columns,  find_magnitudes,
                                     quantize_row, sum_runs,        recode,     rescale_tile, apply_step};

} // namespace primlet::cpu::PRIMLET_TIER
