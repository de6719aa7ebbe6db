// Loads and stores of the first bytes of a vector, which touch nothing after them. A port that has_masks supplies
// load_masked<Raw>(from, bytes) and store_masked(to, value, bytes) for these.
#pragma once

#include "cpu/simd/raw.hpp"

namespace primlet::cpu::PRIMLET_TIER {

template <class Raw>
PRIMLET_INLINE Raw load_masked(const void* from, std::int64_t bytes);
template <class Raw>
PRIMLET_INLINE void store_masked(void* to, const Raw& value, std::int64_t bytes);

/// Copies fewer than 2 * Most bytes, as two pieces that may overlap.
template <int Most = 32>
PRIMLET_INLINE void copy_short(void* to, const void* from, std::int64_t bytes) {
    if (bytes >= Most) {
        std::memcpy(to, from, Most);
        std::memcpy(static_cast<std::byte*>(to) + bytes - Most, static_cast<const std::byte*>(from) + bytes - Most,
                    Most);
    } else if constexpr (Most > 1) {
        copy_short<Most / 2>(to, from, bytes);
    }
}

/// The first `bytes` < 8 bytes, little-endian.
PRIMLET_INLINE std::uint64_t load_short_word(const std::byte* from, std::int64_t bytes) {
    if (bytes >= 4)
        return load_raw<std::uint32_t>(from) | std::uint64_t{load_raw<std::uint32_t>(from + bytes - 4)}
                                                   << (bytes - 4) * 8;
    if (bytes >= 2)
        return load_raw<std::uint16_t>(from) | std::uint64_t{load_raw<std::uint16_t>(from + bytes - 2)}
                                                   << (bytes - 2) * 8;
    return bytes == 1 ? load_raw<std::uint8_t>(from) : 0;
}

/// Fewer than all of its bytes. The others are zeros.
template <class Raw>
PRIMLET_INLINE Raw load_first_bytes(const void* address, std::int64_t bytes) {
    const auto* const from = static_cast<const std::byte*>(address);
    if constexpr (has_masks) {
        return load_masked<Raw>(from, bytes);
    } else if constexpr (sizeof(Raw) == 32) { // Only for elements of 4 or 8 bytes.
        return bits_as<Raw>(load_first(reinterpret_cast<const float*>(from), static_cast<int>(bytes / 4)));
    } else if constexpr (sizeof(Raw) == 16) {
        using words = raw<std::uint64_t, 2>;
        return bits_as<Raw>(bytes < 8 ? words{load_short_word(from, bytes), 0}
                                      : words{load_raw<std::uint64_t>(from), load_short_word(from + 8, bytes - 8)});
    } else {
        const std::uint64_t word = load_short_word(from, bytes);
        return load_raw<Raw>(&word);
    }
}

/// A whole vector if `bytes` allows. If it is not positive, zeros.
template <class Raw>
PRIMLET_INLINE Raw load_bytes_up_to(const void* from, std::int64_t bytes) {
    return bytes >= std::int64_t{sizeof(Raw)} ? load_raw<Raw>(from)
           : bytes > 0                        ? load_first_bytes<Raw>(from, bytes)
                                              : Raw{};
}

/// A vector of bytes, or the few that are left and then zeros.
PRIMLET_INLINE vbyte load_padded(const std::byte* from, std::int64_t left) {
    using half = raw<std::uint8_t, vector_bytes / 2>;
    if constexpr (!has_masks && sizeof(half) == 16) // So wide a vector loads only whole words in part.
        if (left < vector_bytes && left % 4 != 0)
            return join(load_bytes_up_to<half>(from, left), load_bytes_up_to<half>(from + 16, left - 16));
    return load_bytes_up_to<vbyte>(from, left);
}

template <class Raw>
PRIMLET_INLINE void store_bytes_up_to(void* to, const Raw& value, std::int64_t bytes) {
    if (bytes >= std::int64_t{sizeof(Raw)})
        return store_raw(to, value);
    if constexpr (has_masks && (sizeof(Raw) == 32 || sizeof(Raw) == 64))
        return store_masked(to, value, bytes);
    copy_short<sizeof(Raw) / 2>(to, &value, bytes);
}

} // namespace primlet::cpu::PRIMLET_TIER
