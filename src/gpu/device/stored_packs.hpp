// Packs of f32, bf16 or f16, whose type is known only at run time. Loading and decoding are separate steps, so that a
// thread can have its loads from all tensors in flight before it waits for the first.
#pragma once

#include "gpu/device/words.hpp"

namespace primlet::gpu {

/// The bits of `Count` packs of 1, 4 or 8 elements. Only 16-bit types come in packs of 8.
template <int Pack, int Count>
class stored_packs {
    static_assert(Pack == 1 || Pack == 4 || Pack == 8);
    static constexpr int most_bytes = Pack == 8 ? 2 : 4;
    using words = pack<std::uint32_t, Pack == 1 ? 1 : vector_bytes / 4>;

public:
    using values = pack<float, Pack * Count>;

    /// Reads a pack at each offset, or with `repeats`, one element that stands for the whole pack.
    template <class Offset>
    PRIMLET_DEVICE void load(typed_pointer from, pack<Offset, Count> offsets, bool repeats = false) {
        const auto load_as = [&](const auto* elements) {
            if (Pack == 1 || repeats)
                for_each_of<Count>([&](int index) { bits_[index][0] = elements[offsets[index]]; });
            else if constexpr (Pack > 1)
                for_each_of<Count>([&](int index) {
                    constexpr int count = Pack * sizeof(*elements) / 4;
                    const auto own = bits_as<pack<std::uint32_t, count>>(load_pack<Pack>(elements + offsets[index]));
                    for_each_of<count>([&](int word) { bits_[index][word] = own[word]; });
                });
        };
        if (Pack == 8 || from.type != PRIMLET_F32)
            load_as(reinterpret_cast<const std::uint16_t*>(from.data));
        else if constexpr (Pack != 8)
            load_as(reinterpret_cast<const std::uint32_t*>(from.data));
    }

    [[nodiscard]] PRIMLET_DEVICE values decode(primlet_type type, bool repeats = false) const {
        values all;
        with_format_within<most_bytes>(type, [&](auto format) {
            for_each_of<Pack * Count>([&](int at) { all[at] = element_of(format, bits_[at / Pack], at % Pack); });
        });
        if (repeats)
            for_each_of<Pack * Count>([&](int at) { all[at] = all[at - at % Pack]; });
        return all;
    }

    /// Rounds and writes the packs for which is_wanted(index).
    template <class Offset, class IsWanted>
    PRIMLET_DEVICE static void store(typed_pointer to, pack<Offset, Count> offsets, const values& all,
                                     IsWanted is_wanted) {
        with_format_within<most_bytes>(to.type, [&](auto format) {
            using stored = stored_of<decltype(format)>;
            for_each_of<Count>([&](int index) {
                pack<stored, Pack> own;
                for_each_of<Pack>([&](int lane) { own[lane] = format.encode(all[index * Pack + lane]); });
                if (is_wanted(index)) // nvcc splits a store into words unless its address is settled.
                    store_pack(settled(reinterpret_cast<stored*>(to.data) + offsets[index]), own);
            });
        });
    }

private:
    pack<words, Count> bits_{};
};

template <class Offset>
PRIMLET_DEVICE void prefetch_element(typed_pointer from, Offset offset) {
    prefetch(from.data + std::int64_t{offset} * (from.type == PRIMLET_F32 ? 4 : 2));
}

} // namespace primlet::gpu
