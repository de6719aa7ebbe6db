// Finds the last row of each of scatter's slots, so that no two threads write one element.
#pragma once

#include "gpu/device/group.hpp"
#include "gpu/device/indices.hpp"
#include "gpu/indexing/launch.hpp"

namespace primlet::gpu {

/// Of a row of this launch.
PRIMLET_DEVICE std::int64_t index_offset(const indexing_args& args, std::int64_t row) {
    return offsets_of(args.picks, args.first_pick + row)[0];
}

PRIMLET_DEVICE std::int64_t slot_of(const indexing_args& args, std::int64_t row) {
    return load_index(args.indices, index_offset(args, row));
}

PRIMLET_DEVICE bool has_slot(const indexing_args& args, std::int64_t slot) {
    return slot >= 0 && slot < args.slot_count;
}

/// An entry of the hash table holds a row, whose index is its key.
constexpr std::int32_t no_row = -1;

/// Probes the table for a slot's entry. read(entry) must give a row, and may claim an empty entry to do so.
template <class Read>
PRIMLET_DEVICE std::int32_t* entry_for(const indexing_args& args, std::int32_t row, std::int64_t slot, Read read) {
    constexpr std::uint64_t golden_ratio = 0x9E3779B97F4A7C15; // It spreads runs of slots evenly.
    auto at = static_cast<int>(static_cast<std::uint64_t>(slot) * golden_ratio >> (64 - args.hash_bits));
    for (;; at = (at + 1) & ((1 << args.hash_bits) - 1))
        if (const std::int32_t holder = read(args.last_rows + at); holder == row || slot_of(args, holder) == slot)
            return args.last_rows + at;
}

/// Each thread empties a vector of entries.
struct clear_rows_kernel {
    static constexpr int most_threads = indexing_threads;
    static constexpr int width = vector_bytes / sizeof(std::int32_t);

    PRIMLET_DEVICE void operator()(std::int64_t block) const {
        if (const std::int64_t first = (block * most_threads + thread_index()) * width; first < size)
            store_pack(entries + first, pack<std::int32_t, width>::of(no_row));
    }

    std::int32_t* entries;
    int size;
};

/// Each thread enters a row, and the last of a slot stays.
struct enter_rows_kernel {
    static constexpr int most_threads = indexing_threads;
    static constexpr bool waits_itself = true;

    PRIMLET_DEVICE void operator()(std::int64_t block) const {
        const auto row = static_cast<std::int32_t>(block * most_threads + thread_index());
        if (row < args.pick_count)
            prefetch_index(args.indices, index_offset(args, row));
        await_earlier_kernels();
        const std::int64_t slot = row < args.pick_count ? slot_of(args, row) : -1;
        if (!has_slot(args, slot))
            return;
        const auto claim = [&](std::int32_t* entry) {
            const std::int32_t holder = compare_and_swap(entry, no_row, row);
            return holder == no_row ? row : holder;
        };
        atomic_max(entry_for(args, row, slot, claim), row);
    }

    indexing_args args;
};

/// Whether no later row has this row's slot. Every thread of the block must take part, as a `member` of its row.
PRIMLET_DEVICE bool is_last_row(const indexing_args& args, std::int32_t row, std::int64_t slot, int member) {
    if (args.pick_count == 1)
        return true;
    if (args.last_rows != nullptr)
        return has_slot(args, slot) &&
               *entry_for(args, row, slot, [](const std::int32_t* entry) { return *entry; }) == row;
    constexpr int at_once = 4;
    const auto rows = static_cast<int>(args.pick_count);
    std::uint32_t repeats = 0;
    PRIMLET_NO_UNROLL
    for (int later = row + 1 + member; later < rows; later += at_once * args.pick_threads) {
        pack<std::int64_t, at_once> slots;
        for_each_of<at_once>(
            [&](int turn) { slots[turn] = slot_of(args, smaller(later + turn * args.pick_threads, rows - 1)); });
        for_each_of<at_once>([&](int turn) { repeats |= slots[turn] == slot ? 1 : 0; });
    }
    const group<indexing_threads> all{{args.pick_threads, 1, indexing_threads}};
    return all.reduce(repeats, [](std::uint32_t a, std::uint32_t b) { return a | b; }) == 0;
}

} // namespace primlet::gpu
