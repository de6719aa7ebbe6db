// Copies rows that lie wherever indices say, for which a call of tile_mover each would cost more than the bytes.
#pragma once

#include "cpu/convert/tile_mover.hpp"

#include <cstring>

namespace primlet::cpu {

/// Whether a move is one range of bytes to another.
inline bool is_byte_copy(const tile& from, const tile& to, tile_size size) {
    return from.type == to.type && size.rows == 1 &&
           (size.columns == 1 || (from.column_stride == 1 && to.column_stride == 1));
}

/// Calls visit(copy), where copy(to, from) moves that many bytes. A short row takes two moves that may overlap.
/// The convert kernels have the like, but no code outside a tier can share theirs.
template <std::int64_t Part = 32, class Visit>
void with_copy_of(std::int64_t bytes, Visit visit) {
    if (bytes > 2 * Part)
        visit([=](std::byte* to, const std::byte* from) { std::memcpy(to, from, bytes); });
    else if (bytes >= Part)
        visit([=](std::byte* to, const std::byte* from) {
            std::memcpy(to, from, Part);
            std::memcpy(to + bytes - Part, from + bytes - Part, Part);
        });
    else if constexpr (Part > 1)
        with_copy_of<Part / 2>(bytes, visit);
}

} // namespace primlet::cpu
