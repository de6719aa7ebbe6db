// The rows for exact integer products on a tier without dot products of bytes. They multiply in 16 bits.
#pragma once

#include "cpu/gemm/tier/rows.hpp"
#include "cpu/simd/dot.hpp"

namespace primlet::cpu::gemm::PRIMLET_TIER {

struct s16_product : whole_words<vint, 2> {
    PRIMLET_INLINE static void add(vint& sum, vint src, vint weights) { add_s16_pairs(sum, src, weights); }
};

/// A part is one field from each half of a word, which is why src is in the order 0, 2, 1, 3.
template <int Bits>
struct s16_from_codes : cut_words<s16_product, 16 / Bits> {
    PRIMLET_INLINE static vint weights(const std::byte* from, int part, code_terms /*terms*/) {
        const int first = part % 2 * 8 + part / 2 * 4;
        return bits_as<vint>(bits_as<vshort>(load_raw<raw<std::uint16_t>>(from) << (16 - Bits - first)) >> (16 - Bits));
    }
};

constexpr auto s16_rows =
    widening<s16_from_codes<8>, s16_product>({.src = src_form::s16, .format = &formats::int8, .cost = 0.6F});

template <int Bits>
constexpr auto grouped_s16_rows = widening<s16_from_codes<Bits>, s16_product, summed::in_groups>(
    {.src = src_form::s16,
     .format = Bits == 8 ? &formats::int8 : &formats::int4,
     .groups = usual_groups,
     .cost = 0.7F});

} // namespace primlet::cpu::gemm::PRIMLET_TIER
