// The splitter for block types and for codes with offsets, in the bf16 mode. It rounds each weight's value to one term,
// so a group's sums need no scaling, and the matrix unit runs along K as it does for bf16 weights.
#pragma once

#include "cpu/gemm/tier/codes.hpp"
#include "cpu/gemm/tier/x86/splitters.hpp"

namespace primlet::cpu::gemm::PRIMLET_TIER {

/// `Product` reads the codes of the format as floats.
template <const packed_format& Format, class Product>
struct dequantizer : splitter<Format, 32 / Product::k_per_row, Product::k_per_row> {
    using dequantizer::splitter::splitter;
    static constexpr int vector_stride = Product::vector_stride;
    static constexpr bool reads_codes = false;
    static constexpr bool has_zero_points = true;
    static constexpr bool dequantizes = true;

    PRIMLET_INLINE static auto split(const std::byte* first, const std::byte* /*last*/, code_terms values) {
        const vfloat scale = load(values.scales + values.column) * term_gain;
        const vfloat min = values.mins != nullptr ? load(values.mins + values.column) * term_gain : vfloat(0.0F);
        const vfloat of_zero = -mul_add(load(values.zero_points + values.column), scale, min);
        const auto weight = [&](int k) { return mul_add(Product::weights(first, k, values), scale, of_zero); };
        term_words<Product::k_per_row / 2, 1> words;
        PRIMLET_UNROLL
        for (int row = 0; row < Product::k_per_row / 2; ++row) {
            const vshort halves = pair_to_bf16(weight(2 * row), weight(2 * row + 1));
            words.of[row][0] = bits_as<vfloat>(
                shuffle<2 * lanes, [](int lane) { return lane / 2 + lane % 2 * lanes; }>(halves, halves));
        }
        return words;
    }
};

template <class Codes>
using block_dequantizer = dequantizer<Codes::format, through<Codes, code_product<8, false>>>;

using dequantizers = splitters<dequantizer<formats::int8, code_product<8, false>>,
                               dequantizer<formats::int4, code_product<4, false>>, block_dequantizer<unsigned_codes<5>>,
                               block_dequantizer<unsigned_codes<6>>, block_dequantizer<table_codes>>;

} // namespace primlet::cpu::gemm::PRIMLET_TIER
