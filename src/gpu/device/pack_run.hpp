// A thread's evenly spaced packs of one tensor of f32, f16 or bf16. Fetching is apart from decoding, so that the loads
// of several tensors can be in flight at once, though their types are chosen at run time.
#pragma once

#include "gpu/device/words.hpp"

namespace primlet::gpu {

/// Stands for a format that is chosen at run time.
struct any_format {};

/// Where the packs lie, in elements.
struct run_place {
    std::int64_t offset;
    std::int64_t stride; ///< Within a pack too.
    int spacing;         ///< From one pack to the next, in strides.
    int left;            ///< The packs that start within so many strides exist, and are whole.
    bool aligned;        ///< Packs are dense, and can be moved whole.
};

/// Its elements have at most `MostBytes`, which decides how many registers wait for a load.
template <int Pack, int Packs, class Format = any_format, int MostBytes = 4>
class pack_run {
    using words = pack<std::uint32_t, (Pack * MostBytes + 3) / 4>;

public:
    using fetched = pack<words, Packs>;
    using values = pack<float, Pack * Packs>;

    PRIMLET_DEVICE pack_run(typed_pointer tensor, run_place place) : tensor_(tensor), place_(place) {}

    PRIMLET_DEVICE void prefetch_all() const {
        with_width(
            [&](auto bits) { for_each_pack<decltype(bits)>([](int /*turn*/, const auto* from) { prefetch(from); }); });
    }

    /// Packs that do not exist are zeros.
    [[nodiscard]] PRIMLET_DEVICE fetched fetch() const {
        auto all = fetched::of(words::of(0));
        with_width([&](auto bits) {
            using element = decltype(bits);
            constexpr int per_word = 4 / sizeof(element);
            if (Pack > 1 && place_.aligned)
                for_each_pack<element>([&](int turn, const element* from) {
                    constexpr int count = (Pack + per_word - 1) / per_word;
                    const auto loaded = load_pack<count>(reinterpret_cast<const std::uint32_t*>(from));
                    for_each_of<count>([&](int word) { all[turn][word] = loaded[word]; });
                });
            else
                for_each_pack<element>([&](int turn, const element* from) {
                    for_each_of<Pack>([&](int at) {
                        all[turn][at / per_word] |= std::uint32_t{from[at * place_.stride]} << at % per_word * 16;
                    });
                });
        });
        return all;
    }

    /// Calls visit(index, value) for each element, with one branch on the type around them all.
    template <class Visit>
    PRIMLET_DEVICE void decode_each(const fetched& all, Visit visit) const {
        with_format([&](auto format) {
            for_each_of<Pack * Packs>(
                [&](int index) { visit(index, element_of(format, all[index / Pack], index % Pack)); });
        });
    }

    [[nodiscard]] PRIMLET_DEVICE values decode(const fetched& all) const {
        values decoded;
        decode_each(all, [&](int index, float x) { decoded[index] = x; });
        return decoded;
    }

    /// Fetches and decodes, as many packs at a time as fit 16 registers.
    template <class Visit>
    PRIMLET_DEVICE void load_each(Visit visit) const {
        with_format([&](auto format) {
            constexpr int bytes = sizeof(stored_of<decltype(format)>);
            constexpr int at_once = Pack * Packs * bytes <= 64 ? Packs : 64 / bytes / Pack;
            for_each_of<Packs / at_once>([&](int part) {
                run_place rest = place_;
                rest.offset += part * at_once * place_.spacing * place_.stride;
                rest.left -= part * at_once * place_.spacing;
                const pack_run<Pack, at_once, decltype(format), bytes> some{tensor_, rest};
                some.decode_each(some.fetch(), [&](int index, float x) { visit(part * at_once * Pack + index, x); });
            });
        });
    }

    PRIMLET_DEVICE void store(const values& given) const {
        with_format([&](auto format) {
            store_as<stored_of<decltype(format)>>([&](int turn) {
                pack<stored_of<decltype(format)>, Pack> bits;
                for_each_of<Pack>([&](int at) { bits[at] = format.encode(given[turn * Pack + at]); });
                return bits;
            });
        });
    }

    /// Stores what encode(turn) returns. The tensor's elements are `Stored`, which need not be a float.
    template <class Stored, class Encode>
    PRIMLET_DEVICE void store_as(Encode encode) const {
        if (Pack == 1 || place_.aligned)
            for_each_pack<Stored>([&](int turn, Stored* to) { store_pack(to, encode(turn)); });
        else
            for_each_pack<Stored>([&](int turn, Stored* to) { scatter_pack(to, place_.stride, Pack, encode(turn)); });
    }

private:
    /// Calls visit(turn, address) for the packs that exist.
    template <class Stored, class Visit>
    PRIMLET_DEVICE void for_each_pack(Visit visit) const {
        Stored* next = settled(reinterpret_cast<Stored*>(tensor_.data) + place_.offset);
        const std::int64_t step = place_.spacing * place_.stride;
        for_each_of<Packs>([&](int turn) {
            if (turn * place_.spacing < place_.left)
                visit(turn, next);
            next = settled(next + step);
        });
    }

    template <class Visit>
    PRIMLET_DEVICE void with_format(Visit visit) const {
        if constexpr (!std::is_same_v<Format, any_format>)
            visit(Format{});
        else
            with_format_within<MostBytes>(tensor_.type, visit);
    }

    /// Calls visit(an unsigned integer as wide as an element).
    template <class Visit>
    PRIMLET_DEVICE void with_width(Visit visit) const {
        if constexpr (!std::is_same_v<Format, any_format>)
            visit(word_of<sizeof(stored_of<Format>)>{});
        else if constexpr (MostBytes == 4)
            tensor_.type == PRIMLET_F32 ? visit(std::uint32_t{}) : visit(std::uint16_t{});
        else
            visit(std::uint16_t{});
    }

    typed_pointer tensor_;
    run_place place_;
};

} // namespace primlet::gpu
