// Moves between floats and the narrow fields of a word, as GEMM does in its inner loops.
#pragma once

#include "cpu/simd/formats.hpp"
#include "cpu/simd/partial.hpp"

namespace primlet::cpu::PRIMLET_TIER {

/// Rounds two vectors to bf16, in order. A tier that has_bf16_rounding may take subnormals as zeros.
template <class Vector>
PRIMLET_INLINE vshort pair_to_bf16(Vector low, Vector high) {
    return bf16_format::encode_pair(low, high);
}

/// The signed field of `Bits` that starts at bit `first` of each lane.
template <int Bits>
PRIMLET_INLINE vfloat field_by_shifts(raw<std::uint32_t> words, int first) {
    return to_float(bits_as<vint>(words << (32 - Bits - first)) >> (32 - Bits));
}

} // namespace primlet::cpu::PRIMLET_TIER

// It defines has_bf16_rounding, and field_as_float, which does what field_by_shifts does.
#include PRIMLET_PORT(simd, fields.hpp)
