// The portable part of cpu/simd/fields.hpp.
#pragma once

namespace primlet::cpu::PRIMLET_TIER {

constexpr bool has_bf16_rounding = false;

template <int Bits>
PRIMLET_INLINE vfloat field_as_float(raw<std::uint32_t> words, int first) {
    return field_by_shifts<Bits>(words, first);
}

} // namespace primlet::cpu::PRIMLET_TIER
