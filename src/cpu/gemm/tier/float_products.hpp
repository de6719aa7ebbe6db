// The Products that widen their weights to f32.
#pragma once

#include "cpu/gemm/tier/products.hpp"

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

/// e5m2 is the high byte of an f16. e4m3 fits in one too, a bit lower and 256 times too small.
template <primlet_type Type>
struct fp8_product : f32_product {
    static constexpr int vector_stride = lanes;
    static constexpr bool passes_halves = vector_bytes > 16;

    template <int Count>
    PRIMLET_INLINE static raw<std::uint16_t, Count> as_halves(const std::byte* from) {
        const raw<std::uint16_t, Count> codes = extend_to_halves(load_raw<raw<std::int8_t, Count>>(from));
        if constexpr (Type == PRIMLET_F8_E5M2)
            return codes << 8;
        // The exponent's top bit starts as a copy of the sign. It must be set only for NaN, which carries into it.
        const auto shifted = codes << 7;
        return shifted ^ ((shifted + 0x80) & 0x4000);
    }

    PRIMLET_INLINE static vfloat from_halves(raw<std::uint16_t, lanes> halves) {
        return Type == PRIMLET_F8_E5M2 ? half_to_float(halves) : half_to_float(halves) * 256.0F;
    }

    PRIMLET_INLINE static vfloat weights(const std::byte* from, int /*part*/, code_terms /*terms*/) {
        return from_halves(as_halves<lanes>(from));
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
