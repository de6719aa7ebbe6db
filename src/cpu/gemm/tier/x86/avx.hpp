// The rows of AVX2 and AVX-512. Their multiply of bytes saturates, so only codes of up to 6 bits can use it.
#pragma once

#include "cpu/gemm/tier/floats.hpp"
#include "cpu/gemm/tier/integers.hpp"

namespace primlet::cpu::gemm::PRIMLET_TIER {

struct small_byte_product : whole_words<vint, 4> {
    static constexpr bool takes_starts = true;

    PRIMLET_INLINE static void add(vint& sum, vint src, vint weights) { add_small_byte_quads(sum, weights, src); }
};

/// Nibbles are also small enough for a group of 32 to be summed in 16 bits.
struct short_sum_product : whole_words<vint, 4> {
    PRIMLET_INLINE static void add(vint& sum, vint src, vint weights) { add_byte_pairs(sum, weights, src); }
    PRIMLET_INLINE static vfloat total(vint sum) { return to_float(dot_halves(sum, 1)); }
};

constexpr auto avx_rows = join_rows(
    f32_rows, s16_rows, grouped_s16_rows<8>,
    rows_through<table_codes, s16_from_codes<8>, s16_product>(grouped_s16_rows<8>[1]),
    unsigned_code_rows<small_byte_product, small_byte_product>(
        {.src = src_form::s8, .format = &formats::int8, .groups = usual_groups, .cost = 0.6F}),
    widening<unsigned_nibbles<short_sum_product>, short_sum_product, summed::in_groups>(
        {.src = src_form::s8, .format = &formats::int4, .groups = {16, 32}, .weights_offset = 8, .cost = 0.35F}));

} // namespace primlet::cpu::gemm::PRIMLET_TIER
