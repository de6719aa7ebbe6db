// The short way from FP8 to f32, for inner loops. e5m2 is the high byte of an f16. e4m3 fits in one too, a bit lower
// and 256 times too small.
#pragma once

#include "cpu/simd/fields.hpp"

#include <primlet/primlet.h>

namespace primlet::cpu::PRIMLET_TIER {

template <primlet_type Type>
struct fp8_halves {
    /// Whether as_halves takes two vectors' worth at once, as well as one.
    static constexpr bool widens_pairs = vector_bytes > 16;

    template <int Count>
    PRIMLET_INLINE static raw<std::uint16_t, Count> as_halves(const void* from) {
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
};

} // namespace primlet::cpu::PRIMLET_TIER
