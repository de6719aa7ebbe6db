// Which sizes of tile a product gets. Each size costs code, so only f32 has all that the registers can hold.
#pragma once

#include "cpu/matmul/tier/narrow_tiles.hpp"

namespace primlet::cpu::PRIMLET_TIER {

enum class tile_sizes : std::uint8_t {
    all,
    usual,    ///< For packed weights under any number of rows.
    few_rows, ///< For packed weights that are widened in registers. More rows share an expanded copy instead.
    expanded
};

constexpr bool has_tile(tile_sizes sizes, int rows, int vectors) {
    // One or two rows span several strips, which gives them enough independent sums.
    const bool is_wide = (vectors == 2 * strip_vectors && rows <= 2) ||
                         (vectors == 4 * strip_vectors && rows == 1 && (vectors <= 8 || sizes == tile_sizes::all));
    const bool is_whole = vectors == strip_vectors || vectors == 1;
    const bool has_few_sums = sizes == tile_sizes::usual && vectors <= strip_vectors / 2; // Too few to hide latency.
    switch (sizes) {
    case tile_sizes::all: return is_wide || (vectors <= strip_vectors && rows * vectors <= 6 * strip_vectors);
    case tile_sizes::few_rows: return is_wide || (is_whole && rows <= 4);
    default:
        return (is_wide && sizes == tile_sizes::usual) || ((is_whole || vectors == 2) && (rows <= 6 || has_few_sums));
    }
}

template <class Product>
constexpr bool has_long_latency = requires { requires Product::has_long_latency; };

enum class summed : std::uint8_t { at_once, in_runs };

template <class Product, tile_sizes Sizes, summed How, int Rows, int Vectors>
constexpr void add_tile(tile_family& family) {
    if constexpr (Rows <= max_tile_rows ? has_tile(Sizes, Rows, Vectors) : Vectors == 1 && has_long_latency<Product>) {
        constexpr int panel_vectors =
            Sizes == tile_sizes::all || Sizes == tile_sizes::expanded ? strip_vectors : narrow_panel_vectors;
        static_assert(Rows * Vectors * lanes <= max_tile_floats);
        if constexpr (How == summed::in_runs)
            family.tiles[Vectors][Rows] = multiply_tile_in_runs<Product, panel_vectors, Rows, Vectors>;
        else if constexpr (has_thin_tiles && Sizes == tile_sizes::all && Vectors == 1)
            family.tiles[Vectors][Rows] = multiply_thin_tile<Rows>;
        else
            family.tiles[Vectors][Rows] = multiply_tile<Product, panel_vectors, Rows, Vectors>;
        if constexpr (Sizes == tile_sizes::all && Vectors == strip_vectors)
            family.tile_rows[Rows] = multiply_tile_row<Product, Rows>;
        family.tallest[Vectors] = Rows;
        family.widest[Rows] = Vectors;
    }
}

/// In rising order of rows and of vectors, so that the last of each is the largest.
template <class Product, tile_sizes Sizes, summed How, int... Index>
constexpr tile_family make_family(std::integer_sequence<int, Index...> /*all*/) {
    tile_family family{};
    family.k_step = rows_per_turn<Product> * Product::k_per_row;
    family.masks_one_vector = has_thin_tiles && Sizes == tile_sizes::all;
    family.takes_ragged_src = takes_ragged_src<Product>;
    (add_tile<Product, Sizes, How, Index / max_tile_vectors + 1, Index % max_tile_vectors + 1>(family), ...);
    return family;
}

template <class Product, tile_sizes Sizes, summed How = summed::at_once>
constexpr tile_family family_of =
    make_family<Product, Sizes, How>(std::make_integer_sequence<int, max_thin_rows * max_tile_vectors>{});

/// For weights that `Narrow` turns into those of `Wide`.
template <class Narrow, class Wide, summed How = summed::at_once>
constexpr product_kernels widening(src_form src, float cost, int weights_offset = 0, int longest_run = 256) {
    constexpr bool is_f32 = std::is_same_v<typename Wide::sum, vfloat> && How == summed::at_once;
    return {src,
            &family_of<Narrow, tile_sizes::few_rows, How>,
            expand_weights<Narrow>,
            &family_of < Wide,
            is_f32 ? tile_sizes::all : tile_sizes::expanded,
            How >
            , cost, weights_offset, longest_run};
}

/// The base of a product whose weights need no change: `PerWord` of K in each word.
template <class Sum, int PerWord>
struct whole_words {
    using sum = Sum;
    static constexpr int parts = 1;
    static constexpr int k_per_row = PerWord;
    static constexpr int vector_stride = vector_bytes;

    PRIMLET_INLINE static Sum weights(const std::byte* from, int /*part*/, const float* /*zero_points*/) {
        return bits_as<Sum>(load_raw<vint>(from));
    }

    PRIMLET_INLINE static vfloat total(Sum own) {
        if constexpr (std::is_same_v<Sum, vfloat>)
            return own;
        else
            return to_float(own);
    }
};

/// The base of one that cuts each word into `Parts` of Wide's.
template <class Wide, int Parts>
struct cut_words : Wide {
    static constexpr int parts = Parts;
    static constexpr int k_per_row = Parts * Wide::k_per_row;
};

/// Cuts nibbles into bytes from 0 to 15.
template <class Bytes>
struct unsigned_nibbles : cut_words<Bytes, 2> {
    PRIMLET_INLINE static vint weights(const std::byte* from, int part, const float* /*zero_points*/) {
        return bits_as<vint>((load_raw<raw<std::uint32_t>>(from) >> 4 * part & 0x0F0F0F0F) ^ 0x08080808);
    }
};

} // namespace primlet::cpu::PRIMLET_TIER
