// The rows of AVX2 and AVX-512. Their multiply of bytes saturates, so only codes of up to 6 bits can use it.
#pragma once

#include "cpu/gemm/tier/floats.hpp"
#include "cpu/gemm/tier/integers.hpp"
#include "cpu/gemm/tier/x86/stationary.hpp"

namespace primlet::cpu::gemm::PRIMLET_TIER {

/// Unsigned codes of so many bits. Their products are summed in 16 bits, for as long a run of words as cannot overflow.
template <int Bits>
struct short_sums : whole_words<vint, 4> {
    static constexpr int longest_run = 128 >> Bits;

    PRIMLET_INLINE static vint start_run(vint src, vint weights) { return byte_pairs(weights, src); }
    PRIMLET_INLINE static void add(vint& sum, vint src, vint weights) { add_byte_pairs(sum, weights, src); }
    PRIMLET_INLINE static vint end_run(vint sum) { return dot_halves(sum, 1); }
    PRIMLET_INLINE static vfloat total(vint sum) { return to_float(end_run(sum)); }
};

/// A group is at most one run.
constexpr kernel grouped_nibbles{
    .src = src_form::s8, .format = &formats::int4, .groups = {16, 32}, .weights_offset = 8, .cost = 0.35F};
constexpr kernel grouped_small_codes{.src = src_form::s8, .format = nullptr, .groups = usual_groups, .cost = 0.35F};
constexpr kernel grouped_s16 = grouped_s16_rows<8>[1];

constexpr auto avx_rows = join_rows(
    f32_rows, s16_rows, stationary_small_codes<short_sums>(grouped_nibbles),
    stationary_through<PRIMLET_MXFP4, table_codes, short_sums<5>, 12>(grouped_small_codes),
    stationary_through<PRIMLET_IQ4_NL, table_codes, s16_from_codes<8>>(grouped_s16),
    stationary<s16_from_codes<8>, block_values<PRIMLET_Q8_0>>(grouped_s16), stationary<s16_from_codes<8>>(grouped_s16),
    grouped_s16_rows<8>, widening<unsigned_nibbles<short_sums<4>>, short_sums<4>, summed::in_groups>(grouped_nibbles),
    half_group_rows<s16_from_codes<8>, s16_product>(grouped_s16));

} // namespace primlet::cpu::gemm::PRIMLET_TIER
