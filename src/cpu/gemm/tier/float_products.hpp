// The Products that widen their weights to f32.
#pragma once

#include "cpu/gemm/tier/products.hpp"
#include "cpu/simd/fp8_halves.hpp"

namespace primlet::cpu::gemm::PRIMLET_TIER {

struct f32_product : whole_words<vfloat, 1> {
    PRIMLET_INLINE static void add(vfloat& sum, auto src, vfloat weights) { accumulate(sum, src, weights); }
};

struct bf16_product : cut_words<f32_product, 2> {
    PRIMLET_INLINE static vfloat weights(const std::byte* from, int part, code_terms /*terms*/) {
        return bf16_format::decode_alternate(reinterpret_cast<const std::uint16_t*>(from), part);
    }
};

struct f16_product : f32_product {
    static constexpr int vector_stride = 2 * lanes;

    PRIMLET_INLINE static vfloat weights(const std::byte* from, int /*part*/, code_terms /*terms*/) {
        return half_to_float(load_raw<raw<std::uint16_t, lanes>>(from));
    }
};

template <primlet_type Type>
struct fp8_product : f32_product, fp8_halves<Type> {
    static constexpr int vector_stride = lanes;
    static constexpr bool passes_halves = fp8_halves<Type>::widens_pairs;

    PRIMLET_INLINE static vfloat weights(const std::byte* from, int /*part*/, code_terms /*terms*/) {
        return fp8_product::from_halves(fp8_product::template as_halves<lanes>(from));
    }
};

template <int Bits, bool HasZeroPoints>
struct code_product : cut_words<f32_product, 32 / Bits> {
    PRIMLET_INLINE static vfloat weights(const std::byte* from, int part, code_terms terms) {
        const vfloat code = field_as_float<Bits>(load_raw<raw<std::uint32_t>>(from), part % 4 * 8 + part / 4 * 4);
        return HasZeroPoints ? code - load(terms.zero_points + terms.column) : code;
    }
};

} // namespace primlet::cpu::gemm::PRIMLET_TIER
