#include "cpu/top_k/kernels.hpp"

#include "cpu/simd/compress.hpp"
#include "cpu/simd/rows.hpp"

namespace primlet::cpu::top_k::PRIMLET_TIER {
namespace {

/// One above the bits of infinity. Every key lies between its negative and it.
constexpr key nan_key = 0x7F800001;

constexpr int block_vectors = block / lanes;

PRIMLET_INLINE vint lane_places() { return __builtin_convertvector(bits_as<raw<float>>(lane_numbers<float>()), vint); }

PRIMLET_INLINE vint keys_of(vfloat x, bool largest) {
    const vint magnitude = bits_as<vint>(x) & INT32_MAX;
    const vint negates = (bits_as<raw<float>>(x) < 0) ^ (largest ? 0 : -1);
    return ((magnitude < nan_key ? magnitude : nan_key) ^ negates) - negates;
}

PRIMLET_INLINE void pad(key* keys, std::int64_t count) {
    for (; count % block != 0; ++count)
        keys[count] = no_key;
}

[[gnu::flatten]] void keys(const keyed_row& given, key* to) {
    const keyed_row row = given;
    with_format(row.src.type, [&]<class Format>(Format format) {
        const auto* const from = row_of<Format>(row.src, 0);
        std::int64_t at = 0;
        for (; at + lanes <= row.length; at += lanes)
            store_raw(to + at, keys_of(load_as_real(format, from + at), row.largest));
        if (at < row.length)
            store_raw(to + at, keys_of(load_as_real(format, from + at, row.length - at), row.largest));
    });
    pad(to, row.length);
}

/// NaN counts as larger than any number. Comparing floats takes half the operations of making their keys.
template <bool Largest>
PRIMLET_INLINE vfloat better(vfloat a, vfloat b) {
    return Largest ? max_or_nan(a, b) : xsimd::select(xsimd::isnan(b), a, min_or_second(a, b));
}

/// Takes as many blocks at a time as a vector has lanes, so that they share one horizontal reduction. The last block is
/// repeated to make up their number.
template <bool Largest>
PRIMLET_INLINE void best_of_whole_blocks(auto format, const auto* from, std::int64_t blocks, key* to) {
    for (std::int64_t first = 0; first < blocks; first += lanes) {
        vfloat best[lanes];
        for (int lane = 0; lane < lanes; ++lane) {
            const auto* const own = from + smaller(first + lane, blocks - 1) * block;
            vfloat so_far = load_as_real(format, own);
            for_each_of<block_vectors - 1>(
                [&](int part) { so_far = better<Largest>(load_as_real(format, own + (part + 1) * lanes), so_far); });
            best[lane] = so_far;
        }
        const vfloat folded = fold_rows<lanes>(best, [](vfloat a, vfloat b) { return better<Largest>(a, b); });
        store_raw(to + first, keys_of(folded, Largest));
    }
}

void best_of_blocks(const keyed_row& row, key* to) {
    std::int64_t blocks = row.length / block;
    keyed_row rest{row.src, row.length % block, row.largest};
    with_format(row.src.type, [&]<class Format>(Format format) {
        const auto* const from = row_of<Format>(row.src, 0);
        row.largest ? best_of_whole_blocks<true>(format, from, blocks, to)
                    : best_of_whole_blocks<false>(format, from, blocks, to);
        rest.src.data += blocks * block * sizeof *from;
    });
    if (rest.length > 0) {
        key last[block];
        keys(rest, last);
        key best = no_key;
        for (const key each : last)
            best = each > best ? each : best;
        to[blocks++] = best;
    }
    pad(to, blocks);
}

PRIMLET_INLINE std::int64_t count_above(const key* keys, std::int64_t count, key bound) {
    vint counts[4]{};
    for (std::int64_t at = 0; at < count; at += 4 * lanes)
        for_each_of<4>([&](int part) { counts[part] -= load_raw<vint>(keys + at + part * lanes) > bound; });
    const vint total = counts[0] + counts[1] + counts[2] + counts[3];
    return bits_as<vint>(sum_in_each_lane(bits_as<vec<key>>(total)))[0];
}

/// Bit i is set if key i of the block is above the bound.
PRIMLET_INLINE std::uint64_t bits_above(const key* keys, key bound) {
    std::uint8_t flags[block];
    for_each_of<block_vectors / 4>([&](int group) {
        const auto above = [&](int part) -> vint { return load_raw<vint>(keys + (4 * group + part) * lanes) > bound; };
        store_raw(flags + group * vector_bytes, in_order(pack(pack(above(0), above(1)), pack(above(2), above(3)))));
    });
    return nonzero_bits(flags);
}

/// The best k are the keys above `bound`, and the first `ties` of those that equal it.
struct threshold {
    key bound;
    std::int64_t ties;
};

/// Bisects the range of keys, so no order of the input takes more than 32 passes.
PRIMLET_INLINE threshold find_threshold(const key* keys, std::int64_t count, std::int64_t k) {
    std::int64_t low = -nan_key;
    std::int64_t high = nan_key;
    std::int64_t ties = k;
    while (low < high && ties > 0) {
        const std::int64_t middle = (low + high) >> 1;
        const std::int64_t above = count_above(keys, count, static_cast<key>(middle));
        const std::int64_t too_many = (k - above) >> 63; // A branch here would be mispredicted half of the time.
        low += (middle + 1 - low) & too_many;
        high += (middle - high) & ~too_many;
        ties += (k - above - ties) & ~too_many;
    }
    return {static_cast<key>(high), ties};
}

[[gnu::flatten]] void select(const key* keys, std::int64_t count, std::int64_t k, std::int32_t* places) {
    auto [bound, ties] = k < count ? find_threshold(keys, count, k) : threshold{no_key, 0};
    for (std::int64_t first = 0; first < count; first += block) {
        std::uint64_t chosen = bits_above(keys + first, bound);
        std::uint64_t tied = ties > 0 ? bits_above(keys + first, bound - 1) & ~chosen : 0;
        for (; tied != 0 && ties > 0; tied &= tied - 1, --ties)
            chosen |= tied & -tied;
        for (; chosen != 0; chosen &= chosen - 1)
            *places++ = static_cast<std::int32_t>(first) + __builtin_ctzll(chosen);
    }
}

/// The rank of a key is the number of those that beat it. An earlier key gains 1, so that it wins a tie.
[[gnu::flatten]] void sort_few(const key* keys, std::int64_t count, std::int32_t* places) {
    for (std::int32_t first = 0; first < count; first += lanes) {
        const auto own = load_raw<vint>(keys + first);
        const vint own_places = lane_places() + first;
        vint ranks{};
        for (std::int32_t other = 0; other < count; ++other)
            ranks -= keys[other] - (other < own_places) > own;
        for (int lane = 0; lane < smaller(lanes, count - first); ++lane)
            places[ranks[lane]] = first + lane;
    }
}

/// Each of k passes finds the best key in each lane and strikes it out. Two vectors go together to hide the latency.
[[gnu::flatten]] void select_across(float* columns, std::int64_t length, std::int64_t rows, std::int64_t k,
                                    bool largest, std::int32_t* places) {
    constexpr int together = 2;
    static_assert(rows_across % (together * lanes) == 0);
    for (std::int64_t first = 0; first < rows; first += together * lanes)
        for (std::int64_t at = first; at < length * rows_across; at += rows_across)
            for_each_of<together>([&](int part) {
                store_raw(columns + at + part * lanes, keys_of(load(columns + at + part * lanes), largest));
            });
    for (std::int64_t rank = 0; rank < k; ++rank, places += rows_across) {
        for (std::int64_t first = 0; first < rows; first += together * lanes) {
            vint best[together];
            vint found[together]{};
            for_each_of<together>([&](int part) { best[part] = load_raw<vint>(columns + first + part * lanes); });
            vint place{};
            for (std::int64_t at = first + rows_across; at < length * rows_across; at += rows_across) {
                place += 1;
                for_each_of<together>([&](int part) {
                    const auto next = load_raw<vint>(columns + at + part * lanes);
                    found[part] = next > best[part] ? place : found[part];
                    best[part] = best[part] < next ? next : best[part];
                });
            }
            for_each_of<together>([&](int part) { store_raw(places + first + part * lanes, found[part]); });
        }
        for (std::int64_t row = 0; row < rows; ++row)
            store_raw(columns + places[row] * rows_across + row, key{no_key});
    }
}

} // namespace

constinit const kernel_table kernels{keys, best_of_blocks, select, sort_few, select_across};

} // namespace primlet::cpu::top_k::PRIMLET_TIER
