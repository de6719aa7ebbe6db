// The integer products of VNNI and AMX, which multiply unsigned bytes by signed ones.
//
// Making one side unsigned adds a multiple of the other side's sum. Over all of K, src is the unsigned one, since the
// weights' sums are packed with them. In groups the weights are, since their sums would add too many bytes.
#pragma once

#include "cpu/gemm/tier/x86/stationary.hpp"
#include "cpu/simd/dot.hpp"

namespace primlet::cpu::gemm::PRIMLET_TIER {

struct unsigned_src : whole_words<vint, 4> {
    static constexpr bool takes_ragged_src = true;

    PRIMLET_INLINE static void add(vint& sum, vint src, vint weights) { add_byte_quads(sum, src, weights); }
};

struct unsigned_weights : whole_words<vint, 4> {
    PRIMLET_INLINE static void add(vint& sum, vint src, vint weights) { add_byte_quads(sum, weights, src); }
};

struct unsigned_bytes : unsigned_weights {
    PRIMLET_INLINE static vint weights(const std::byte* from, int /*part*/, code_terms /*terms*/) {
        return bits_as<vint>(load_raw<vbyte>(from) ^ 0x80);
    }
};

constexpr kernel exact_bytes{.src = src_form::u8, .format = &formats::int8, .cost = 0.25F};
constexpr kernel grouped_bytes{
    .src = src_form::s8, .format = &formats::int8, .groups = usual_groups, .weights_offset = 128, .cost = 0.35F};
constexpr kernel grouped_nibbles{
    .src = src_form::s8, .format = &formats::int4, .groups = usual_groups, .weights_offset = 8, .cost = 0.35F};

template <int Bits>
using unsigned_of_any_width = unsigned_weights;

/// It is a template so that AMX, which includes this file for the rest, builds none of these tiles.
template <class Exact = unsigned_src, class Grouped = unsigned_weights, class Bytes = unsigned_bytes,
          template <int> class Codes = unsigned_of_any_width>
constexpr auto vnni_rows() {
    constexpr int offset = grouped_bytes.weights_offset;
    return join_rows(with_tiles<Exact>(exact_bytes), stationary_small_codes<Codes>(grouped_nibbles),
                     stationary_through<PRIMLET_MXFP4, table_codes, Grouped, offset>(grouped_bytes),
                     stationary_through<PRIMLET_IQ4_NL, table_codes, Grouped, offset>(grouped_bytes),
                     stationary<Bytes, block_values<PRIMLET_Q8_0, true>>(grouped_bytes),
                     stationary<Bytes>(grouped_bytes), widening<Bytes, Grouped, summed::in_groups>(grouped_bytes),
                     widening<unsigned_nibbles<Grouped>, Grouped, summed::in_groups>(grouped_nibbles),
                     half_group_rows<Grouped, Grouped>(grouped_bytes));
}

} // namespace primlet::cpu::gemm::PRIMLET_TIER
