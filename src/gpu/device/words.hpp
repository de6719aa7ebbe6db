// Elements of f32, bf16 or f16 that wait in 32-bit words.
#pragma once

#include "gpu/device/formats.hpp"

namespace primlet::gpu {

/// Calls visit(format) for a type whose elements have at most so many bytes.
template <int MostBytes, class Visit>
PRIMLET_DEVICE void with_format_within(primlet_type type, Visit visit) {
    if constexpr (MostBytes == 2)
        type == PRIMLET_F16 ? visit(f16_format{}) : visit(bf16_format{});
    else
        with_narrow_format(type, visit);
}

/// It works on the whole word, or the compiler would give each 16-bit element a register as soon as it is loaded.
template <class Format, int Words>
PRIMLET_DEVICE float element_of(Format /*format*/, const pack<std::uint32_t, Words>& words, int index) {
    if constexpr (std::is_same_v<Format, bf16_format>)
        return bits_as<float>(index % 2 == 0 ? words[index / 2] << 16 : words[index / 2] & 0xFFFF0000);
    else if constexpr (std::is_same_v<Format, f16_format>)
        return half_to_float(static_cast<std::uint16_t>(words[index / 2] >> index % 2 * 16));
    else
        return bits_as<float>(words[index]);
}

} // namespace primlet::gpu
