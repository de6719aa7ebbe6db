// Where a sequence's queries and keys lie, and which keys each query sees.
#pragma once

#include "gpu/attention/launch.hpp"
#include "gpu/device/formats.hpp"
#include "gpu/device/indices.hpp"

namespace primlet::gpu::attention {

PRIMLET_DEVICE bool is_given(const matrices& tensor) { return tensor.elements.type != 0; }

PRIMLET_DEVICE int larger(int a, int b) { return a > b ? a : b; }

/// Takes the next digit of a block's number.
PRIMLET_DEVICE std::int64_t take_digit(std::int64_t& number, std::int64_t base) {
    const division parts = divide(number, base);
    number = parts.quotient;
    return parts.remainder;
}

struct span {
    int begin;
    int end;

    [[nodiscard]] PRIMLET_DEVICE int size() const { return end - begin; }
    [[nodiscard]] PRIMLET_DEVICE bool has(int place) const { return begin <= place && place < end; }
    [[nodiscard]] PRIMLET_DEVICE bool equals(span other) const { return begin == other.begin && end == other.end; }
};

/// A row of any of the tensors.
struct row_place {
    std::int64_t owner; ///< The sequence or the page. It is negative for a page that is out of range.
    std::int64_t head;
    int row;

    [[nodiscard]] PRIMLET_DEVICE std::int64_t offset_in(const matrices& tensor) const {
        return owner * tensor.batch_stride + head * tensor.head_stride + row * tensor.row_stride;
    }

    [[nodiscard]] PRIMLET_DEVICE std::byte* address_in(const matrices& tensor) const {
        return tensor.elements.data + offset_in(tensor) * tensor.element_bytes;
    }

    /// For a tensor of floats with one column.
    [[nodiscard]] PRIMLET_DEVICE float entry_of(const matrices& tensor, float otherwise) const {
        return is_given(tensor) ? load_float(tensor.elements, offset_in(tensor)) : otherwise;
    }
};

/// A kernel that has not waited for the earlier ones reads `early`: past L1, where a stale entry would stay, and
/// without reporting what it finds.
enum class timing : std::uint8_t { early, in_order };

PRIMLET_DEVICE std::int64_t entry_of(typed_pointer entries, std::int64_t offset, timing when) {
    if (when == timing::in_order)
        return load_index(entries, offset);
    return entries.type == PRIMLET_S64 ? reinterpret_cast<const volatile std::int64_t*>(entries.data)[offset]
                                       : reinterpret_cast<const volatile std::int32_t*>(entries.data)[offset];
}

/// A sequence's length or offsets, as they were given.
struct given_extent {
    PRIMLET_DEVICE given_extent(const extent_list& list, std::int64_t sequence, timing when)
        : begin(list.packed ? entry_of(list.entries, sequence * list.stride, when) : 0),
          end(list.entries.type != 0 ? entry_of(list.entries, (sequence + (list.packed ? 1 : 0)) * list.stride, when)
                                     : list.room) {}

    /// There are no tokens if they are out of range.
    [[nodiscard]] PRIMLET_DEVICE span checked(const extent_list& list, timing when) const {
        if (0 <= begin && begin <= end && end <= list.room)
            return {static_cast<int>(begin), static_cast<int>(end)};
        if (when == timing::in_order)
            report(list.out_of_range);
        return {0, 0};
    }

    std::int64_t begin;
    std::int64_t end;
};

/// The heads of one sequence that share a key head. Their rows go by query, and then by head.
struct head_group {
    PRIMLET_DEVICE static head_group read(const attention_args& args, std::int64_t sequence, std::int64_t key_head,
                                          timing when) {
        const given_extent queries{args.queries, sequence, when};
        const given_extent keys{args.keys, sequence, when};
        return {sequence, key_head, queries.checked(args.queries, when), keys.checked(args.keys, when)};
    }

    [[nodiscard]] PRIMLET_DEVICE row_place place_of_row(const attention_args& args, int row) const {
        return {sequence, key_head * args.group + row % args.group, queries.begin + row / args.group};
    }

    [[nodiscard]] PRIMLET_DEVICE row_place place_of_key(const attention_args& args, int key,
                                                        timing when = timing::in_order) const {
        const page_table& table = args.table;
        if (table.entries.type == 0)
            return {sequence, key_head, keys.begin + key};
        const auto entry = static_cast<int>(static_cast<unsigned>(key) / static_cast<unsigned>(table.page_size));
        const std::int64_t page = entry_of(table.entries, sequence * table.batch_stride + entry * table.stride, when);
        const bool is_in_range = page >= 0 && page < table.pages;
        if (!is_in_range && when == timing::in_order)
            report(table.out_of_range);
        return {is_in_range ? page : -1, key_head, key - entry * table.page_size};
    }

    [[nodiscard]] PRIMLET_DEVICE int position_of(const attention_args& args, int query) const {
        return args.counts_from_first_key ? query : query + keys.size() - queries.size();
    }

    /// By any query from the first to the last, before the mask. It may end before it begins.
    [[nodiscard]] PRIMLET_DEVICE span keys_seen_by(const attention_args& args, int first, int last) const {
        return {larger(position_of(args, first) - args.keys_before, 0),
                smaller(position_of(args, last) + args.keys_after, keys.size() - 1) + 1};
    }

    std::int64_t sequence;
    std::int64_t key_head;
    span queries;
    span keys;
};

/// What one block works on.
struct row_tile {
    head_group heads;
    span rows;
    int slice;
};

} // namespace primlet::gpu::attention
