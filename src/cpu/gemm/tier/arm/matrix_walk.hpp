// The loop along K for SMMLA and BFMMLA, which multiply two rows by two columns over two words of K. That is twice the
// work of a dot product.
//
// A packed vector holds one word of four columns, so pair_weights regroups a copy of each panel for many rows to share.
// Fewer rows use the dot products on the pack itself, and get the same bits.
#pragma once

#include "cpu/gemm/tier/arm/lane_walk.hpp"
#include "cpu/gemm/tier/rows.hpp"

namespace primlet::cpu::gemm::PRIMLET_TIER {

/// The Product that reads the copy. `Dots` multiplies the last few words of K, which are left unpaired.
template <class Dots>
struct by_matrices : Dots {};

/// Alternates the lanes of two vectors, as integers of type `Lane`.
template <class Lane, class Vector>
PRIMLET_INLINE void zip(Vector& first, Vector& second) {
    raw<Lane> lines[2]{bits_as<raw<Lane>>(first), bits_as<raw<Lane>>(second)};
    transpose_lines<Lane, 1, 2>(lines);
    first = bits_as<Vector>(lines[0]);
    second = bits_as<Vector>(lines[1]);
}

template <class Product>
[[gnu::flatten]] void pair_weights(const widen_args& given) {
    constexpr int unroll = rows_per_iteration<Product>;
    const widen_args args = given;
    const std::int64_t rows = args.depth / Product::k_per_row;
    const std::int64_t paired_rows = rows / unroll * unroll;
    for (std::int64_t row = 0; row < paired_rows; row += 2 / Product::parts)
        for (std::int64_t at = 0; at < args.width * word_bytes; at += vector_bytes) {
            const std::byte* const from = args.from.data + row * args.from.stride + at;
            std::byte* const to = args.to.data + row * Product::parts * args.to.stride + at;
            auto first = Product::weights(from, 0, {});
            auto second = Product::weights(from + 1 / Product::parts * args.from.stride, 1 % Product::parts, {});
            zip<std::int32_t>(first, second);
            store_raw(to, first);
            store_raw(to + args.to.stride, second);
        }
    widen_args rest = args;
    rest.from.data += paired_rows * args.from.stride;
    rest.to.data += paired_rows * Product::parts * args.to.stride;
    rest.depth -= paired_rows * Product::k_per_row;
    widen_weights<Product>(rest);
}

template <class Dots, int PanelVectors, int Rows, int Vectors>
    requires multiplies_by_lane
class tile_walk<by_matrices<Dots>, PanelVectors, Rows, Vectors> : lane_walk<Dots, PanelVectors, Rows, Vectors> {
    using sum = typename Dots::sum;

public:
    using lane_walk<Dots, PanelVectors, Rows, Vectors>::lane_walk;

    PRIMLET_INLINE void add_products(register_tile<sum, Rows, Vectors>& tile, std::int64_t depth, code_terms terms) {
        register_tile<sum, 2 * pairs, Vectors> squares;
        squares.for_each([&](sum& own, int row, int vector) { own = tile.sums[smaller(row, Rows - 1)][vector]; });
        swap_corners(squares);
        for (std::uint64_t left = this->rows_in(depth) / this->unroll; left > 0; --left) {
            this->prefetch_next_weights();
            for_each_of<2>([&](int) { add_two_words(squares); });
        }
        swap_corners(squares);
        tile.for_each([&](sum& own, int row, int vector) { own = squares.sums[row][vector]; });
        this->add_last_rows(tile, depth, terms);
    }

private:
    static constexpr int pairs = (Rows + 1) / 2; ///< An odd row is paired with itself.

    /// Turns two rows of four sums into two 2x2 squares, or back.
    PRIMLET_INLINE static void swap_corners(register_tile<sum, 2 * pairs, Vectors>& squares) {
        PRIMLET_UNROLL
        for (int index = 0; index < pairs * Vectors; ++index)
            zip<std::int64_t>(squares.sums[index / Vectors * 2][index % Vectors],
                              squares.sums[index / Vectors * 2 + 1][index % Vectors]);
    }

    PRIMLET_INLINE void add_two_words(register_tile<sum, 2 * pairs, Vectors>& squares) {
        vint src[pairs];
        PRIMLET_UNROLL
        for (int pair = 0; pair < pairs; ++pair) {
            src[pair] = this->template src_at<2>(2 * pair, 0);
            vint below = this->template src_at<2>(smaller(2 * pair + 1, Rows - 1), 0);
            zip<std::int64_t>(src[pair], below);
        }
        this->pass_src(2);
        sum next = this->next_weights(0, {});
        PRIMLET_UNROLL
        for (int index = 0; index < 2 * Vectors; ++index) {
            const vint weights = bits_as<vint>(next);
            if (index + 1 < 2 * Vectors)
                next = this->next_weights(index + 1, {});
            PRIMLET_UNROLL
            for (int pair = 0; pair < pairs; ++pair)
                add_matrix_product(squares.sums[2 * pair + index / Vectors][index % Vectors], src[pair], weights);
        }
    }
};

/// By a count of instructions, the copy pays from about this many rows on, if the weights come from memory.
constexpr int least_rows_for_matrices = 20;

/// Completes a row of the table, for weights that `Narrow` turns into the words of `Dots`.
template <class Narrow, class Dots, summed How = summed::at_once>
constexpr kernel with_matrix_tiles(kernel row) {
    row = with_widened_tiles<by_matrices<Dots>, How>(row, pair_weights<Narrow>);
    row.row_step = 2;
    row.limits.least_rows = least_rows_for_matrices;
    row.cost *= 0.6F;
    return row;
}

} // namespace primlet::cpu::gemm::PRIMLET_TIER
