// Makes rows of the kernel table from Products. All of it runs in the compiler.
#pragma once

#include "cpu/gemm/tables.hpp"
#include "cpu/gemm/tier/codes.hpp"
#include "cpu/gemm/tier/groups.hpp"
#include "cpu/gemm/tier/narrow_n.hpp"

#include <algorithm>

namespace primlet::cpu::gemm::PRIMLET_TIER {

/// Which sizes of tile a product gets. Each size costs code, so only f32 has all that the registers can hold.
enum class tile_sizes : std::uint8_t {
    all,
    usual,    ///< For packed weights under any number of rows.
    few_rows, ///< For packed weights that are widened in registers.
    widened   ///< For a widened copy of the weights.
};

enum class summed : std::uint8_t { at_once, in_groups };

constexpr bool has_tile(tile_sizes sizes, int rows, int vectors) {
    const bool is_wide = (vectors == 2 * strip_vectors && rows <= 2) ||
                         (vectors == 4 * strip_vectors && rows == 1 && (vectors <= 8 || sizes == tile_sizes::all));
    const bool is_whole = vectors == strip_vectors || vectors == 1;
    const bool has_few_sums = sizes == tile_sizes::usual && vectors <= strip_vectors / 2; // Too few to hide latency.
    switch (sizes) {
    case tile_sizes::all:
        return is_wide || (rows <= 8 && vectors <= strip_vectors && rows * vectors <= 6 * strip_vectors);
    case tile_sizes::few_rows: return is_wide || (is_whole && rows <= 4);
    default:
        return (is_wide && sizes == tile_sizes::usual) ||
               ((is_whole || vectors == 2) && rows <= (has_few_sums ? 8 : 6));
    }
}

/// Where multiply-adds pick a lane, each row of src waits in a register. So does each word of weights, until all its
/// parts are cut.
constexpr bool fits_registers(int rows, int vectors, int parts) {
    return !multiplies_by_lane ||
           (rows * (vectors + 1) + 2 <= vector_registers && (parts < 4 || vectors <= strip_vectors));
}

/// Only f32 has wide panels, and a widened copy has its layout.
template <class Product>
constexpr int panel_vectors(tile_sizes sizes) {
    const bool pairs_f32 = Product::pairs_rows && Product::vector_stride == vector_bytes;
    return sizes == tile_sizes::all || sizes == tile_sizes::widened || pairs_f32 ? strip_vectors : narrow_panel_vectors;
}

template <class Product, tile_sizes Sizes, summed How, int Rows, int Vectors>
constexpr void add_tile(tile_set& set) {
    // A word that takes work to make waits in a register until all its parts are cut.
    constexpr bool holds_words = Product::parts_per_load == 1 || Vectors <= 2 * strip_vectors;
    if constexpr ((has_tile(Sizes, Rows, Vectors) && fits_registers(Rows, Vectors, Product::parts) && holds_words) ||
                  (Vectors == 1 && Product::has_long_latency)) {
        static_assert(Rows * Vectors * lanes <= max_tile_floats);
        if constexpr (How == summed::in_groups)
            set.tiles[Vectors][Rows] = multiply_tile_in_groups<Product, panel_vectors<Product>(Sizes), Rows, Vectors>;
        else if constexpr (has_masks && Sizes == tile_sizes::all && Vectors == 1)
            set.tiles[Vectors][Rows] = multiply_thin_tile<Rows>;
        else
            set.tiles[Vectors][Rows] = multiply_tile<Product, panel_vectors<Product>(Sizes), Rows, Vectors>;
        set.tallest[Vectors] = Rows;
        set.widest[Rows] = Vectors;
    }
}

/// It adds them in rising order of rows and of vectors, so that the last of each is the largest.
template <class Product, tile_sizes Sizes, summed How, int... Index>
constexpr tile_set make_tiles(std::integer_sequence<int, Index...> /*all*/) {
    tile_set set{};
    set.k_unroll = rows_per_iteration<Product> * Product::k_per_row;
    set.fuses_epilogue = How == summed::at_once;
    set.stores_bf16 = has_bf16_rounding;
    set.masks_one_vector = has_masks && Sizes == tile_sizes::all;
    set.takes_ragged_src = Product::takes_ragged_src;
    (add_tile<Product, Sizes, How, Index / max_tile_vectors + 1, Index % max_tile_vectors + 1>(set), ...);
    return set;
}

template <class Product, tile_sizes Sizes, summed How>
constexpr tile_set tiles_of =
    make_tiles<Product, Sizes, How>(std::make_integer_sequence<int, max_tile_rows * max_tile_vectors>{});

/// Completes a row with the product's tiles.
template <class Product, tile_sizes Sizes = tile_sizes::usual, summed How = summed::at_once>
constexpr kernel with_tiles(kernel row) {
    row.tiles = &tiles_of<Product, Sizes, How>;
    row.mr = row.tiles->tallest[strip_vectors];
    row.nr = strip_vectors * lanes;
    row.panel_width = panel_vectors<Product>(Sizes) * lanes;
    return row;
}

/// A row whose `Wide` tiles read the copy that `widen` makes.
template <class Wide, summed How>
constexpr kernel with_widened_tiles(kernel row, void (*widen)(const widen_args&)) {
    constexpr bool is_f32 = Wide::k_per_row == 1 && How == summed::at_once;
    constexpr tile_sizes sizes = is_f32 ? tile_sizes::all : tile_sizes::widened;
    row = with_tiles<Wide, sizes, How>(row);
    row.widen = widen;
    row.panel_width = narrow_panel_vectors * lanes;
    return row;
}

/// Up to this many rows widen the weights in registers. More share a copy, although nothing is multiplied while that is
/// made.
constexpr int most_rows_widened_in_registers = 32;

/// Those two rows, for weights that `Narrow` turns into the words of `Wide`.
template <class Narrow, class Wide, summed How = summed::at_once>
constexpr std::array<kernel, 2> widening(const kernel& row) {
    kernel in_registers = with_tiles<Narrow, tile_sizes::few_rows, How>(row);
    in_registers.limits.most_rows = most_rows_widened_in_registers;
    if (How == summed::in_groups)
        in_registers.groups.least = std::max(row.groups.least, Narrow::k_per_row);
    return {in_registers, with_widened_tiles<Wide, How>(row, widen_weights<Narrow>)};
}

constexpr std::array<kernel, 1> as_array(const kernel& row) { return {row}; }

template <std::size_t Count>
constexpr std::array<kernel, Count> as_array(const std::array<kernel, Count>& rows) {
    return rows;
}

/// Joins rows, and arrays of them.
template <class... Rows>
constexpr auto join_rows(const Rows&... rows) {
    std::array<kernel, (sizeof(Rows) + ...) / sizeof(kernel)> all{};
    auto next = all.begin();
    ((next = std::ranges::copy(as_array(rows), next).out), ...);
    return all;
}

constexpr bool is_sse2 = vector_bytes == 16 && !multiplies_by_lane;

/// The row for a format in codes.hpp that reads a widened copy, from `row`, which is for int8 in groups. `Bytes` turns
/// the words of int8 into those of `Wide`.
template <class Codes, class Bytes, class Wide>
constexpr kernel widened_through(kernel row) {
    row.format = &Codes::format;
    return with_widened_tiles<Wide, summed::in_groups>(row, widen_weights<through<Codes, Bytes>>);
}

/// The same, after one that widens in registers.
template <class Codes, class Bytes, class Wide>
constexpr auto rows_through(kernel row) {
    row.format = &Codes::format;
    row.widen = nullptr;
    if constexpr (is_sse2) // It is too rare to be worth more tiles.
        return widened_through<Codes, Bytes, Wide>(row);
    else
        return widening<through<Codes, Bytes>, Wide, summed::in_groups>(row);
}

/// Codes of 5 and 6 bits are never negative, so they need no offset.
template <class Bytes, class Wide>
constexpr auto unsigned_code_rows(kernel row) {
    row.weights_offset = 0;
    return join_rows(rows_through<unsigned_codes<5>, Bytes, Wide>(row),
                     rows_through<unsigned_codes<6>, Bytes, Wide>(row));
}

template <class Bytes, class Wide>
constexpr auto block_code_rows(const kernel& row) {
    return join_rows(unsigned_code_rows<Bytes, Wide>(row), rows_through<table_codes, Bytes, Wide>(row));
}

template <std::size_t Count>
constexpr kernel_table table_of(const char* instructions, const std::array<kernel, Count>& rows,
                                rescale_kernel flushing_rescale = nullptr) {
    return {instructions, lanes, rows.data(), Count, flushing_rescale};
}

} // namespace primlet::cpu::gemm::PRIMLET_TIER
