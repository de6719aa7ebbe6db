// The integer products of SDOT and SMMLA. Both multiply signed bytes, so the weights need no offset.
#pragma once

#include "cpu/gemm/tier/arm/lane_walk.hpp"
#include "cpu/gemm/tier/rows.hpp"

namespace primlet::cpu::gemm::PRIMLET_TIER {

struct byte_dots : whole_words<vint, 4> {
    PRIMLET_INLINE static void add(vint& sum, auto src, vint weights) { add_signed_quads(sum, src, weights); }
};

/// It multiplies by 16 times each weight, and the conversion of a group's sum divides by that at no cost.
struct raised_nibble_dots : cut_words<byte_dots, 2> {
    PRIMLET_INLINE static vint weights(const std::byte* from, int part, code_terms /*terms*/) {
        return raised_nibbles(load_raw<vint>(from), part == 1);
    }

    PRIMLET_INLINE static vfloat total(vint sum) { return vcvtq_n_f32_s32(bits_as<int32x4_t>(sum), 4); }
};

/// A widened copy holds the weights themselves, so that it can share the tiles of int8.
struct nibble_dots : cut_words<byte_dots, 2> {
    PRIMLET_INLINE static vint weights(const std::byte* from, int part, code_terms /*terms*/) {
        return bits_as<vint>(bits_as<raw<std::int8_t>>(raised_nibbles(load_raw<vint>(from), part == 1)) >> 4);
    }
};

constexpr kernel exact_bytes{.src = src_form::s8, .format = &formats::int8, .cost = 0.25F};
constexpr kernel grouped_bytes{.src = src_form::s8, .format = &formats::int8, .groups = usual_groups, .cost = 0.35F};
constexpr kernel grouped_nibbles{.src = src_form::s8, .format = &formats::int4, .groups = usual_groups, .cost = 0.35F};

} // namespace primlet::cpu::gemm::PRIMLET_TIER
