// What Products are made from, and the kernel that widens weights for one. tiles.hpp says what a Product has.
#pragma once

#include "cpu/gemm/tier/tiles.hpp"

namespace primlet::cpu::gemm::PRIMLET_TIER {

/// The base of a product whose weights need no change, with `Kr` elements in each word.
template <class Sum, int Kr>
struct whole_words {
    using sum = Sum;
    static constexpr int parts = 1;
    static constexpr int k_per_row = Kr;
    static constexpr int vector_stride = vector_bytes;
    static constexpr int parts_per_load = 1;
    static constexpr int longest_run = 0;
    static constexpr bool pairs_rows = false;
    static constexpr bool passes_halves = false;
    static constexpr bool takes_ragged_src = false;
    static constexpr bool has_long_latency = false;

    PRIMLET_INLINE static Sum weights(const std::byte* from, int /*part*/, code_terms /*terms*/) {
        return bits_as<Sum>(load_raw<vint>(from));
    }

    PRIMLET_INLINE static vfloat total(Sum own) {
        if constexpr (std::is_same_v<Sum, vfloat>)
            return own;
        else
            return to_float(own);
    }
};

/// The base of a product that cuts each word into `Parts` of Wide's.
template <class Wide, int Parts>
struct cut_words : Wide {
    static constexpr int parts = Parts;
    static constexpr int k_per_row = Parts * Wide::k_per_row;
};

/// Cuts nibbles into bytes from 0 to 15, which adds 8 to each weight.
template <class Bytes>
struct unsigned_nibbles : cut_words<Bytes, 2> {
    PRIMLET_INLINE static vint weights(const std::byte* from, int part, code_terms /*terms*/) {
        return bits_as<vint>((load_raw<raw<std::uint32_t>>(from) ^ 0x88888888) >> 4 * part & 0x0F0F0F0F);
    }
};

/// Writes what the product makes of its weights, so that many rows can share that work.
template <class Product>
[[gnu::flatten]] void widen_weights(const widen_args& given) {
    const widen_args args = given;
    const std::int64_t group_rows = args.group / Product::k_per_row;
    const std::int64_t rows = args.depth / Product::k_per_row;
    code_terms terms{.zero_points = args.zero_points.data, .table = args.table};
    for (std::int64_t first = 0; first < rows; first += group_rows, terms.zero_points += args.zero_points.stride)
        for (std::int64_t vector = 0; vector < args.width / lanes; ++vector) {
            const std::byte* from = args.from.data + first * args.from.stride + vector * Product::vector_stride;
            std::byte* to = args.to.data + first * Product::parts * args.to.stride + vector * vector_bytes;
            for (std::int64_t left = smaller(group_rows, rows - first); left > 0; --left, from += args.from.stride) {
                typename Product::sum parts[Product::parts];
                for_each_of<Product::parts>(
                    [&](int part) { parts[part] = Product::weights(from, part, terms.of_vector(vector)); });
                for_each_of<Product::parts>([&](int part) { store_raw(to + part * args.to.stride, parts[part]); });
                to += Product::parts * args.to.stride;
            }
        }
}

} // namespace primlet::cpu::gemm::PRIMLET_TIER
