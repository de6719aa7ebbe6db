// Reads a row of top_k as keys, and writes its results.
#pragma once

#include "gpu/device/pack_run.hpp"
#include "gpu/top_k/launch.hpp"

namespace primlet::gpu {

/// An element's key above the complement of its place in a tile. No two are equal, and the better is the larger.
using candidate = std::uint64_t;

PRIMLET_DEVICE candidate candidate_of(std::uint32_t key, int place) {
    return candidate{key} << 32 | ~static_cast<std::uint32_t>(place);
}

PRIMLET_DEVICE std::uint32_t key_of(candidate given) { return static_cast<std::uint32_t>(given >> 32); }
PRIMLET_DEVICE int place_of(candidate given) { return static_cast<int>(~static_cast<std::uint32_t>(given)); }
PRIMLET_DEVICE candidate better(candidate a, candidate b) { return a > b ? a : b; }

class top_k_row {
    using role = top_k_args::role;

public:
    /// `row` counts within the batch.
    PRIMLET_DEVICE top_k_row(const top_k_args& args, std::int64_t row)
        : args_(args), row_(row), offsets_(offsets_of(args.rows, args.first_row + row)) {}

    /// The keys of a member's share of the `count` elements from `begin` on. The places beyond them get 0, which no
    /// element has. It waits for earlier kernels, and prefetches meanwhile if the block `is_early`.
    template <int Held>
    [[nodiscard]] PRIMLET_DEVICE pack<std::uint32_t, Held> load(std::int64_t begin, int count, int member, int members,
                                                                bool is_early) const {
        const pack_run<1, Held> src{
            args_.tensors[role::src],
            {offset_of(role::src, begin + member), args_.strides[role::src], members, count - member, false}};
        if (is_early)
            src.prefetch_all();
        await_earlier_kernels();
        const auto x = src.decode(src.fetch());
        pack<std::uint32_t, Held> keys;
        for_each_of<Held>([&](int turn) { keys[turn] = turn * members < count - member ? key_for(x[turn]) : 0; });
        return keys;
    }

    /// The value is read again, since its key has lost the sign of a zero and the payload of a NaN.
    PRIMLET_DEVICE void write_result(std::int64_t rank, std::int64_t index) const {
        const std::int64_t origin = args_.origins != nullptr ? args_.origins[row_ * args_.length + index] : index;
        if (args_.tensors[role::indices].type == PRIMLET_S32)
            element<std::int32_t>(role::indices, rank) = static_cast<std::int32_t>(origin);
        else
            element<std::int64_t>(role::indices, rank) = origin;
        if (args_.tensors[role::src].type == PRIMLET_F32)
            element<std::uint32_t>(role::dst, rank) = element<std::uint32_t>(role::src, index);
        else
            element<std::uint16_t>(role::dst, rank) = element<std::uint16_t>(role::src, index);
    }

    PRIMLET_DEVICE void write_entry(const top_k_lists& to, std::int64_t list, std::int64_t rank, std::uint32_t key,
                                    std::int64_t index) const {
        if (to.count == 1)
            return write_result(rank, index);
        to.keys[start_of(to, list) + rank] = key;
        to.indices[start_of(to, list) + rank] = index;
    }

    [[nodiscard]] PRIMLET_DEVICE std::int64_t start_of(const top_k_lists& lists, std::int64_t list) const {
        return row_ * lists.row_entries + list * lists.room;
    }

private:
    /// Keys order as integers. All NaNs have one, and so do both zeros.
    [[nodiscard]] PRIMLET_DEVICE std::uint32_t key_for(float x) const {
        const auto bits = bits_as<std::int32_t>(is_nan(x) ? bits_as<float>(nan_bits) : x + 0.0F);
        return bits ^ (bits >> 31 | INT32_MIN) ^ (args_.largest ? 0 : -1);
    }

    [[nodiscard]] PRIMLET_DEVICE std::int64_t offset_of(role tensor, std::int64_t along) const {
        return offsets_[tensor] + along * args_.strides[tensor];
    }

    template <class T>
    [[nodiscard]] PRIMLET_DEVICE T& element(role tensor, std::int64_t along) const {
        return reinterpret_cast<T*>(args_.tensors[tensor].data)[offset_of(tensor, along)];
    }

    const top_k_args& args_;
    std::int64_t row_;
    pack<std::int64_t, 3> offsets_;
};

} // namespace primlet::gpu
