#include "cpu/gemm/tier/group_values.hpp"
#include "cpu/gemm/tier/pack.hpp"
#include "cpu/gemm/tier/post_ops.hpp"
#include "cpu/gemm/tier/rescale.hpp"
#include "cpu/gemm/tier/src_rows.hpp"

namespace primlet::cpu::gemm::PRIMLET_TIER {

constinit const helper_kernels helpers{copy_matrix,     transpose_words, interleave,   sum_columns,
                                       find_magnitudes, quantize_row,    sum_groups,   sum_float_groups,
                                       expand_values,   recode,          rescale_tile, apply_post_op};

} // namespace primlet::cpu::gemm::PRIMLET_TIER
