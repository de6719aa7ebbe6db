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
    using codes = pack<std::uint8_t, held>;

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
            const stored* const from = elements_of<stored>(quantize_args::src) + place_[quantize_args::src] +
                                       first_in(turn) * args_.src_stride;
            const pack<stored, held> bits = is_whole(from, args_.src_stride, count_in(turn) == held)
                                                ? load_pack<held>(from)
                                                : gather_pack<held>(from, args_.src_stride, count_in(turn), stored{});
            for_each_of<held>([&](int index) { x[index] = format.decode(bits[index]); });
        });
        return x;
    }

    PRIMLET_DEVICE void store_codes(std::int64_t turn, codes own) const {
        auto* const dst = elements_of<std::uint8_t>(quantize_args::dst);
        std::int64_t offset = place_[quantize_args::dst] + first_in(turn) * args_.dst_stride;
        std::int64_t stride = args_.dst_stride;
        int count = count_in(turn);
        if (args_.code_pairs == nibble_pairs::apart)
            return for_each_of<held>([&](int index) {
                if (index < count)
                    store_nibble(dst, offset + index * stride, own[index]);
            });
        if (args_.code_pairs == nibble_pairs::along_groups) {
            pack<std::uint8_t, held / 2> pairs;
            for_each_of<held / 2>([&](int index) { pairs[index] = paired(own[2 * index], own[2 * index + 1]); });
            return store_bytes(dst + (offset >> 1), 1, count / 2, pairs);
        }
        if (args_.code_pairs == nibble_pairs::across_groups) {
            const codes next = exchange(own, 1);
            for_each_of<held>([&](int index) { own[index] = paired(own[index], next[index]); });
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
                bytes[offset >> 1] = paired(code, of_teams[members_.index() + 1]);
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

    template <int Count>
    PRIMLET_DEVICE static void store_bytes(std::uint8_t* to, std::int64_t stride, int count,
                                           pack<std::uint8_t, Count> bytes) {
        is_whole(to, stride, count == Count) ? store_pack(to, bytes) : scatter_pack(to, stride, count, bytes);
    }

    PRIMLET_DEVICE static std::uint8_t paired(int low, int high) {
        return static_cast<std::uint8_t>((low & 15) | high << 4);
    }

    PRIMLET_DEVICE void store_nibble(std::uint8_t* bytes, std::int64_t offset, std::uint8_t code) const {
        if ((offset & 1) == args_.nibble) {
            const std::uint8_t old = bytes[offset >> 1];
            bytes[offset >> 1] = args_.nibble == 0 ? paired(code, old >> 4) : paired(old, code);
        }
    }

    const quantize_args& args_;
    group<quantize_tuning::most_threads> members_;
    pack<std::int64_t, quantize_args::roles> place_;
    std::int64_t length_; ///< It is 0 beyond the last group.
};

} // namespace primlet::gpu
