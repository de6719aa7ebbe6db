// A gather from a short range of floats, which takes a permutation in place of a load for each lane.
//
//   look_up(from, places)    lane i is from[places[i] % lookup_reach]; it may read all lookup_reach floats
//   look_up_bytes(table, places)   byte i is table[places[i]], of 16 entries, for vectors of 16 bytes or more
#pragma once

#include "cpu/simd/raw.hpp"

namespace primlet::cpu::PRIMLET_TIER {

constexpr int lookup_reach = 2 * lanes;

template <class Places>
PRIMLET_INLINE vfloat look_up(const float* from, Places places) {
    raw<float> found{};
    for_each_of<lanes>([&](int lane) { found[lane] = from[places[lane] & (lookup_reach - 1)]; });
    return bits_as<vfloat>(found);
}

template <class Bytes>
PRIMLET_INLINE Bytes look_up_bytes(const void* table, Bytes places) {
    for (std::size_t index = 0; index < sizeof places; ++index)
        places[index] = static_cast<const std::uint8_t*>(table)[places[index]];
    return places;
}

} // namespace primlet::cpu::PRIMLET_TIER

#include PRIMLET_PORT(simd, lookup.hpp)
