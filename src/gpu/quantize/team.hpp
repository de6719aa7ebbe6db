// A thread's part in quantising one group: its reads and writes, and its exchanges with the rest of its team.
#pragma once

#include "gpu/device/formats.hpp"
#include "gpu/device/group.hpp"
#include "gpu/quantize/launch.hpp"
#include "gpu/quantize/tuning.hpp"

namespace primlet::gpu {

/// Every thread of a block must make the same calls, including those of teams beyond the last group.
class quantize_team {
public:
    static constexpr int held = quantize_tuning::held;
    using values = pack<float, held>;
    using codes = pack<std::uint32_t, held / 4>; ///< A byte for each.

    PRIMLET_DEVICE quantize_team(const quantize_args& args, std::int64_t first_group)
        : args_(args), members_(args.teams), place_(offsets_of(args.places, first_group + members_.index())),
          length_(first_group + members_.index() < args.groups
                      ? smaller(args.length, args.rows - place_[quantize_args::first_row])
                      : 0) {}

    template <class T, class Combine>
    [[nodiscard]] PRIMLET_DEVICE T reduce(T value, Combine combine) const {
        return members_.reduce(value, combine);
    }

    /// Zeros stand for elements beyond the group. They change neither its range nor its error.
    [[nodiscard]] PRIMLET_DEVICE values load(std::int64_t turn) const {
        values x;
        with_narrow_format(args_.tensors[quantize_args::src].type, [&](auto format) {
            using stored = stored_of<decltype(format)>;
            const stored* from = elements_of<stored>(quantize_args::src) + place_[quantize_args::src] +
                                 first_in(turn) * args_.src_stride;
            const int count = count_in(turn);
            auto bits = pack<stored, held>::of(0);
            if (is_whole(from, args_.src_stride, count == held))
                bits = load_pack<held>(from);
            else
                for_each_strided<held>(from, args_.src_stride, count,
                                       [&](int index, const stored* at) { bits[index] = *at; });
            for_each_of<held>([&](int index) { x[index] = format.decode(bits[index]); });
        });
        return x;
    }

    PRIMLET_DEVICE void store_codes(std::int64_t turn, codes own) const {
        auto* const dst = elements_of<std::uint8_t>(quantize_args::dst);
        std::int64_t offset = place_[quantize_args::dst] + first_in(turn) * args_.dst_stride;
        std::int64_t stride = args_.dst_stride;
        int count = count_in(turn);
        if (args_.code_pairs == nibble_pairs::apart) {
            PRIMLET_NO_UNROLL
            for (int index = 0; index < count; ++index) {
                store_nibble(dst, offset + index * stride, own[0]);
                // The codes move down by a byte, because an index that is not constant would put them in memory.
                for_each_of<held / 4>(
                    [&](int word) { own[word] = pick_bytes(own[word], own[(word + 1) % (held / 4)], 0x4321); });
            }
            return;
        }
        if (args_.code_pairs == nibble_pairs::along_groups) {
            pack<std::uint32_t, held / 8> pairs;
            for_each_of<held / 8>([&](int word) {
                const auto bytes = [&](int picks) { return pick_bytes(own[2 * word], own[2 * word + 1], picks); };
                pairs[word] = paired(bytes(0x6420), bytes(0x7531));
            });
            return store_bytes(dst + (offset >> 1), 1, count / 2, pairs);
        }
        if (args_.code_pairs == nibble_pairs::across_groups) {
            const codes next = exchange(own, 1);
            for_each_of<held / 4>([&](int word) { own[word] = paired(own[word], next[word]); });
            offset >>= 1;
            stride >>= 1;
            count = members_.index() % 2 == 0 ? count : 0;
        }
        store_bytes(dst + offset, stride, count, own);
    }

    PRIMLET_DEVICE void store_scale(float scale) const {
        if (leads())
            store_real(args_.tensors[quantize_args::scales], place_[quantize_args::scales], scale);
    }

    PRIMLET_DEVICE void store_zero_point(std::int32_t zero_point) const {
        auto* const bytes = elements_of<std::uint8_t>(quantize_args::zero_points);
        const std::int64_t offset = place_[quantize_args::zero_points];
        const auto code = static_cast<std::uint8_t>(zero_point);
        if (args_.zero_point_pairs == nibble_pairs::across_groups) {
            PRIMLET_SHARED std::uint8_t of_teams[quantize_tuning::most_threads];
            if (leads())
                of_teams[members_.index()] = code;
            barrier();
            if (leads() && members_.index() % 2 == 0)
                bytes[offset >> 1] = static_cast<std::uint8_t>(paired(code, of_teams[members_.index() + 1]));
        } else if (leads()) {
            if (args_.zero_point_pairs == nibble_pairs::apart)
                store_nibble(bytes, offset, code);
            else if (args_.tensors[quantize_args::zero_points].type == PRIMLET_S32)
                elements_of<std::int32_t>(quantize_args::zero_points)[offset] = zero_point;
            else
                bytes[offset] = code;
        }
    }

private:
    template <class T>
    [[nodiscard]] PRIMLET_DEVICE T* elements_of(int role) const {
        return reinterpret_cast<T*>(args_.tensors[role].data);
    }

    [[nodiscard]] PRIMLET_DEVICE bool leads() const { return members_.member() == 0 && length_ > 0; }

    [[nodiscard]] PRIMLET_DEVICE std::int64_t first_in(std::int64_t turn) const {
        return (turn * args_.teams.members + members_.member()) * held;
    }

    [[nodiscard]] PRIMLET_DEVICE int count_in(std::int64_t turn) const {
        const std::int64_t left = length_ - first_in(turn);
        return left > 0 ? static_cast<int>(smaller<std::int64_t>(left, held)) : 0;
    }

    PRIMLET_DEVICE static bool is_whole(const void* address, std::int64_t stride, bool is_full) {
        return is_full && stride == 1 && reinterpret_cast<std::uintptr_t>(address) % vector_bytes == 0;
    }

    /// Calls visit(index, address). Each address comes from the one before, or all would be kept in registers.
    template <int Most, class T, class Visit>
    PRIMLET_DEVICE static void for_each_strided(T* at, std::int64_t stride, int count, Visit visit) {
        for_each_of<Most>([&](int index) {
            if (index < count)
                visit(index, at);
            at = settled(at + stride);
        });
    }

    template <int Words>
    PRIMLET_DEVICE static void store_bytes(std::uint8_t* to, std::int64_t stride, int count,
                                           pack<std::uint32_t, Words> bytes) {
        if (is_whole(to, stride, count == 4 * Words))
            return store_pack(reinterpret_cast<std::uint32_t*>(to), bytes);
        for_each_strided<4 * Words>(to, stride, count, [&](int index, std::uint8_t* at) {
            *at = static_cast<std::uint8_t>(bytes[index / 4] >> 8 * (index % 4));
        });
    }

    /// Each byte has the low nibbles of the same byte of both.
    PRIMLET_DEVICE static std::uint32_t paired(std::uint32_t low, std::uint32_t high) {
        return (low & 0x0F0F0F0F) | (high << 4 & 0xF0F0F0F0);
    }

    PRIMLET_DEVICE void store_nibble(std::uint8_t* bytes, std::int64_t offset, std::uint32_t code) const {
        if ((offset & 1) == args_.nibble) {
            const std::uint32_t old = bytes[offset >> 1];
            bytes[offset >> 1] =
                static_cast<std::uint8_t>(args_.nibble == 0 ? paired(code, old >> 4) : paired(old, code));
        }
    }

    const quantize_args& args_;
    group<quantize_tuning::most_threads> members_;
    pack<std::int64_t, quantize_args::roles> place_;
    std::int64_t length_; ///< It is 0 beyond the last group.
};

} // namespace primlet::gpu
