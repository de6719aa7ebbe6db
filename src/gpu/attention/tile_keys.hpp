// What a block learns of a tile's keys before it reads them, and how it reads their elements one by one.
#pragma once

#include "gpu/attention/sequence.hpp"

namespace primlet::gpu::attention {

/// An additive mask of this or less hides NaN and infinity, which then count as zeros.
constexpr float hiding_bias = -1000;

template <class Real>
PRIMLET_DEVICE bool is_finite(Real x) {
    return x - x == 0; // NOLINT(misc-redundant-expression)
}

template <class Real>
PRIMLET_DEVICE Real finite_or_zero(Real x) {
    return is_finite(x) ? x : 0;
}

template <class Visit>
PRIMLET_DEVICE void with_format_of(const matrices& tensor, Visit visit) {
    if (tensor.elements.type == PRIMLET_S8)
        visit(integer_format<std::int8_t, INT8_MIN, INT8_MAX>{});
    else if (tensor.element_bytes == 1)
        visit(fp8_format{tensor.fp8, false});
    else
        with_narrow_format(tensor.elements.type, visit);
}

/// It is 0 beyond the row's size, and for a null row.
PRIMLET_COLD float element_of(const matrices& tensor, const std::byte* row, int column) {
    float x = 0;
    if (row != nullptr && column < tensor.size)
        with_format_of(tensor, [&](auto format) {
            x = format.decode(reinterpret_cast<const stored_of<decltype(format)>*>(row)[column * tensor.column_stride]);
        });
    return x;
}

/// It lies in shared memory. A key that no row of the block sees has null rows, and is not read.
struct tile_notes {
    const std::byte* key_rows[tile_keys];
    const std::byte* value_rows[tile_keys];
    alignas(8) float key_factors[tile_keys]; ///< With the call's scale.
    alignas(8) float value_factors[tile_keys];

    /// In a careful pass, the key or its value is not all finite, or its page is out of range.
    bool is_spoiled[tile_keys];
};

PRIMLET_DEVICE bool is_all_finite(const matrices& tensor, const std::byte* row, span columns) {
    bool is_all = true;
    PRIMLET_NO_UNROLL
    for (int column = columns.begin; column < columns.end; ++column)
        is_all &= is_finite(element_of(tensor, row, column));
    return is_all;
}

/// Fills in one key's notes. It returns false if the key's page is out of range.
PRIMLET_DEVICE bool note_key(const attention_args& args, const row_tile& own, int index, const row_place& place,
                             bool is_seen, bool is_careful, tile_notes& notes) {
    const bool is_read = is_seen && place.owner >= 0;
    notes.key_rows[index] = is_read ? place.address_in(args.key) : nullptr;
    notes.value_rows[index] = is_read ? place.address_in(args.value) : nullptr;
    if (args.scales_first || is_careful) {
        float key_scale = is_read ? place.entry_of(args.key_scales, 1) : 0;
        float value_scale = is_read ? place.entry_of(args.value_scales, 1) : 0;
        if (is_careful) {
            const int first = own.slice * args.slice_columns;
            notes.is_spoiled[index] =
                is_read != is_seen || !is_finite(key_scale) || !is_finite(value_scale) ||
                !is_all_finite(args.key, notes.key_rows[index], {0, args.key.size}) ||
                !is_all_finite(args.value, notes.value_rows[index], {first, first + args.slice_columns});
            key_scale = finite_or_zero(key_scale);
            value_scale = finite_or_zero(value_scale);
        }
        // A huge factor would magnify a product that has underflowed, so it sends the row to f64 instead.
        const auto factor = static_cast<float>(key_scale * args.scale);
        notes.key_factors[index] = std::fabs(factor) < 0x1p100F ? factor : infinity();
        notes.value_factors[index] = value_scale;
    }
    return is_read == is_seen;
}

/// How a block's threads hold scores and weighted sums: as the fragments of platform/tensor_cores.hpp, on any GPU. A
/// warp is 32 threads here, whatever the lanes. Its 16 rows are its own, or else `Sharers` warps divide their columns.
/// Element i of a thread's pack is in row i / 2 % 2 of its two.
template <int Warps, int Sharers, int SliceColumns>
struct fragment_layout {
    static constexpr int threads = 32 * Warps;
    static constexpr int rows = 16 * Warps / Sharers;
    static constexpr int sharers = Sharers;
    static constexpr int slice_columns = SliceColumns;

    /// Of each 64 keys, or of each 64 columns of dst.
    static constexpr int own_columns = 64 / Sharers;

    using own_scores = pack<float, own_columns / 2>;
    using all_scores = pack<float, tile_keys / 2>;
    using weighted_sums = pack<float, SliceColumns / Sharers / 2>;

    PRIMLET_DEVICE static int lane() { return thread_index() & 31; }
    PRIMLET_DEVICE static int warp() { return thread_index() >> 5; }
    PRIMLET_DEVICE static int warp_row() { return Sharers == 1 ? 16 * warp() : 0; }
    PRIMLET_DEVICE static int warp_column() { return Sharers == 1 ? 0 : own_columns * warp(); }
    PRIMLET_DEVICE static int row(int half) { return warp_row() + (lane() >> 2) + 8 * half; }

    /// Of an element of own_scores or of weighted_sums.
    PRIMLET_DEVICE static int column(int index) {
        constexpr int held = own_columns / 2;
        return index / held * 64 + warp_column() + index % held / 4 * 8 + 2 * (lane() & 3) + index % 2;
    }
};

} // namespace primlet::gpu::attention
