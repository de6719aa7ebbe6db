// NEON's loop along K. One load brings four words of a row of src, and each multiply-add picks one of them by its lane.
// A tile of 6x16 then takes all 32 registers: 24 for its sums, 6 for src, and 2 for the weights that pass through.
#pragma once

#include "cpu/gemm/tier/tiles.hpp"
#include "cpu/simd/dot.hpp"

namespace primlet::cpu::gemm::PRIMLET_TIER {

template <class Product, int PanelVectors, int Rows, int Vectors>
class lane_walk {
    using sum = typename Product::sum;
    static constexpr int spare_registers = vector_registers - Rows * (Vectors + 1);
    static_assert(spare_registers >= 2);

public:
    PRIMLET_INLINE explicit lane_walk(const tile_args& args)
        : a_(args.a), b_(args.b.data), a_stride_(args.a_stride), b_stride_(args.b.stride),
          panel_stride_(args.b.panel_stride), ahead_(args.next_weights.first), prefetch_(args.next_weights) {}

    PRIMLET_INLINE void add_products(register_tile<sum, Rows, Vectors>& tile, std::int64_t depth, code_terms terms) {
        for (std::uint64_t left = rows_in(depth) / unroll; left > 0; --left) {
            prefetch_next_weights();
            add_words<unroll * Product::parts>(tile, terms);
        }
        add_last_rows(tile, depth, terms);
    }

protected:
    static constexpr int unroll = rows_per_iteration<Product>;

    PRIMLET_INLINE static std::uint64_t rows_in(std::uint64_t depth) { return depth / Product::k_per_row; }

    PRIMLET_INLINE void prefetch_next_weights() {
#pragma GCC unroll 1
        for (std::int64_t line = prefetch_.count; line > 0; --line, ahead_ += prefetch_.step)
            prefetch_to_l2(ahead_);
    }

    /// Those that are too few for an iteration.
    PRIMLET_INLINE void add_last_rows(register_tile<sum, Rows, Vectors>& tile, std::int64_t depth, code_terms terms) {
#pragma GCC unroll 1
        for (std::uint64_t rest = rows_in(depth) % unroll; rest > 0; --rest)
            add_words<Product::parts>(tile, terms);
    }

    /// Counts along the vectors of a row of weights, then its parts, and then the rows. It must be called in that
    /// order.
    PRIMLET_INLINE sum next_weights(int index, code_terms terms) {
        const int vector = index % Vectors;
        const int part = index / Vectors % Product::parts;
        const std::byte* const from =
            b_ + vector / PanelVectors * panel_stride_ + vector % PanelVectors * Product::vector_stride;
        const sum weights = Product::weights(from, part, terms.of_vector(vector));
        if (vector == Vectors - 1 && part == Product::parts - 1) {
            b_ += b_stride_;
            asm("" : "+r"(b_)); // Or GCC gives each address a register of its own.
        }
        return weights;
    }

    /// Loads so many words of a row of src, and no more.
    template <int Words>
    PRIMLET_INLINE vint src_at(int row, int word) const {
        const std::byte* const from = a_ + row * a_stride_ + word * word_bytes;
        if constexpr (Words >= 4)
            return load_raw<vint>(from);
        else if constexpr (Words == 2)
            return bits_as<vint>(raw<std::uint64_t>{load_raw<std::uint64_t>(from), 0});
        else
            return broadcast_word<vint>(from);
    }

    PRIMLET_INLINE void pass_src(int words) {
        a_ += words * word_bytes;
        asm("" : "+r"(a_));
    }

private:
    /// A Cortex-A53 or A55 runs in order. So the weights are loaded and widened a batch before they are used, and a
    /// batch is as many vectors as there is room for, whose steps then overlap.
    static constexpr int batch = spare_registers >= 16 ? 4 : spare_registers >= 12 ? 2 : 1;

    /// Fills weights[first] and the rest of its batch, but none from weights[end] on.
    PRIMLET_INLINE void load_batch(sum* weights, int first, int end, code_terms terms) {
        PRIMLET_UNROLL
        for (int index = first; index < first + batch; ++index)
            if (index < end)
                weights[index] = next_weights(index, terms);
        PRIMLET_UNROLL
        for (int index = first; index < first + batch; ++index)
            if (Rows == 1 && index < end) // Or GCC moves each load down to its only use.
                asm volatile("" ::"w"(bits_as<vint>(weights[index])));
    }

    template <int Words>
    PRIMLET_INLINE void add_words(register_tile<sum, Rows, Vectors>& tile, code_terms terms) {
        vint src[Rows];
        sum weights[Words * Vectors];
        load_batch(weights, 0, Words * Vectors, terms);
        add_word<0, Words>(tile, src, weights, terms);
        pass_src(Words);
    }

    /// It recurses, since the lane must be a constant.
    template <int Word, int Words>
    PRIMLET_INLINE void add_word(register_tile<sum, Rows, Vectors>& tile, vint* src, sum* weights, code_terms terms) {
        if constexpr (Word % lanes == 0) {
            PRIMLET_UNROLL
            for (int row = 0; row < Rows; ++row)
                src[row] = src_at<Words>(row, Word);
        }
        PRIMLET_UNROLL
        for (int vector = 0; vector < Vectors; ++vector) {
            const int index = Word * Vectors + vector;
            if (index % batch == 0)
                load_batch(weights, index + batch, Words * Vectors, terms);
            PRIMLET_UNROLL
            for (int row = 0; row < Rows; ++row)
                Product::add(tile.sums[row][vector], word_in<Word % lanes>{src[row]}, weights[index]);
            if constexpr (requires { Product::takes_two_steps; }) {
                PRIMLET_UNROLL
                for (int row = 0; row < Rows; ++row)
                    Product::add_second(tile.sums[row][vector], word_in<Word % lanes>{src[row]}, weights[index]);
            }
        }
        if constexpr (Word + 1 < Words)
            add_word<Word + 1, Words>(tile, src, weights, terms);
    }

    const std::byte* a_;
    const std::byte* b_;
    std::int64_t a_stride_;
    std::int64_t b_stride_;
    std::int64_t panel_stride_;
    std::uintptr_t ahead_;
    const prefetch_walk& prefetch_;
};

/// It replaces the generic loop for every Product.
template <class Product, int PanelVectors, int Rows, int Vectors>
    requires multiplies_by_lane
class tile_walk<Product, PanelVectors, Rows, Vectors> : public lane_walk<Product, PanelVectors, Rows, Vectors> {
    using lane_walk<Product, PanelVectors, Rows, Vectors>::lane_walk;
};

} // namespace primlet::cpu::gemm::PRIMLET_TIER
