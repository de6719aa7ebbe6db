// Packing the selected elements of a vector to its front, for the tier being compiled.
//
//   nonzero_bits(mask)                  bit i is set if byte i of 64 is not 0
//   compress_width<T>                   how many elements one step reads
//   compress_step(from, bits, to)       writes the elements whose bit is set, then anything up to compress_width
#pragma once

#include "cpu/simd/vector.hpp"

namespace primlet::cpu::PRIMLET_TIER {

/// For each choice among `Elements` elements of `Parts` parts each, the indices of the chosen parts.
template <int Elements, int Parts>
struct shuffle_table {
    alignas(cache_line) std::uint8_t indices[1 << Elements][Elements * Parts]{};

    constexpr shuffle_table() {
        for (int choice = 0; choice < 1 << Elements; ++choice)
            for (int part = 0, next = 0; part < Elements * Parts; ++part)
                if ((choice >> part / Parts & 1) != 0)
                    indices[choice][next++] = static_cast<std::uint8_t>(part);
    }
};

template <int Elements, int Parts>
constexpr shuffle_table<Elements, Parts> shuffles{};

} // namespace primlet::cpu::PRIMLET_TIER

#include PRIMLET_PORT(simd, compress.hpp)
