// The NEON part of cpu/simd/lookup.hpp.
#pragma once

namespace primlet::cpu::PRIMLET_TIER {

PRIMLET_INLINE vfloat look_up(const float* from, vint places) {
    const vint bytes = (places & (lookup_reach - 1)) * 0x04040404 + 0x03020100;
    const uint8x16x2_t table{{load_raw<uint8x16_t>(from), load_raw<uint8x16_t>(from + lanes)}};
    return vreinterpretq_f32_u8(vqtbl2q_u8(table, bits_as<uint8x16_t>(bytes)));
}

PRIMLET_INLINE vbyte look_up_bytes(const void* table, vbyte places) {
    return bits_as<vbyte>(vqtbl1q_u8(load_raw<uint8x16_t>(table), bits_as<uint8x16_t>(places)));
}

} // namespace primlet::cpu::PRIMLET_TIER
