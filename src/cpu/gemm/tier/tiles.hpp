// The micro-kernels: each keeps one tile of sums in registers while it runs along K.
//
// A Product says how. It has:
//   sum                               vfloat or vint
//   parts, k_per_row                  a row of packed weights gives `parts` vectors, each for one word of src
//   vector_stride                     the bytes of one vector's lanes in that row, which may take several vectors
//   weights(from, part, terms)        one of those vectors
//   parts_per_load                    so many parts come from one word that is not simply loaded
//   pairs_rows                        two packed rows give one vector, and `weights` takes the place in each
//   passes_halves                     `weights` is from_halves(as_halves(from)), and the latter can take a whole panel
//   add(sum, src, weights)            where `src` is one word in every lane, or a word_in on Arm
//   total(sum)                        a group's sum as floats
//   longest_run                       unless it is 0, a sum holds the products of only so many words: see x86/avx.hpp
//   takes_ragged_src                  see tile_set
//   has_long_latency                  a tile of one vector needs 12 rows to keep the multipliers busy
#pragma once

#include "cpu/gemm/microkernel.hpp"
#include "cpu/simd/fields.hpp"

namespace primlet::cpu::gemm::PRIMLET_TIER {

/// With 6 rows, a strip's sums take three quarters of the registers: 6x64 with AVX-512, and 6x16 with AVX2.
constexpr int strip_vectors = vector_registers / 8;

/// What a Product may need to turn one group's codes into weights. See group_terms.
struct code_terms {
    [[nodiscard]] PRIMLET_INLINE code_terms of_vector(std::int64_t index) const {
        code_terms own = *this;
        own.column += index * lanes;
        return own;
    }

    const float* zero_points = nullptr;
    const float* scales = nullptr;
    const float* mins = nullptr;
    const std::uint8_t* table = nullptr;
    std::int64_t column = 0; ///< The vector's first, in those three.
};

template <class Sum, int Rows, int Vectors>
struct register_tile {
    Sum sums[Rows][Vectors];

    /// Calls visit(sum, row, vector), fully unrolled.
    template <class Visit>
    PRIMLET_INLINE void for_each(Visit visit) {
        PRIMLET_UNROLL
        for (int row = 0; row < Rows; ++row) {
            PRIMLET_UNROLL
            for (int vector = 0; vector < Vectors; ++vector)
                visit(sums[row][vector], row, vector);
        }
    }

    PRIMLET_INLINE void clear() {
        for_each([](Sum& sum, int, int) { sum = bits_as<Sum>(vint{}); });
    }
};

template <class Vector>
PRIMLET_INLINE Vector broadcast_word(const std::byte* from) {
    if constexpr (std::is_same_v<Vector, vfloat>)
        return vfloat(load_raw<float>(from));
    else
        return vint{} + load_raw<std::int32_t>(from);
}

/// How many rows of weights an iteration of the loop takes.
template <class Product>
constexpr int rows_per_iteration = Product::parts >= 4 ? 1 : 4 / Product::parts;

/// The weights are prefetched so many bytes ahead.
constexpr int weights_lead = 3072;

/// Where a kernel is along K. A port may specialise it, as arm/lane_walk.hpp does.
template <class Product, int PanelVectors, int Rows, int Vectors>
class tile_walk {
    using sum = typename Product::sum;
    static constexpr int loads = (Product::vector_stride + vector_bytes - 1) / vector_bytes; ///< For each vector.
    static constexpr bool passes_halves = Product::passes_halves && Vectors % narrow_panel_vectors == 0;

public:
    PRIMLET_INLINE explicit tile_walk(const tile_args& args)
        : a_(args.a), b_(args.b.data), a_stride_(args.a_stride), b_stride_(args.b.stride),
          panel_stride_(args.b.panel_stride), ahead_(args.next_weights.first), prefetch_(args.next_weights),
          lead_(Rows <= 4 && args.own_weights == prefetching::by_hardware ? 0 : weights_lead),
          four_streams_(Rows <= 4 && args.own_weights == prefetching::four_streams) {}

    PRIMLET_INLINE void add_products(register_tile<sum, Rows, Vectors>& tile, std::int64_t depth, code_terms terms) {
        constexpr int unroll = rows_per_iteration<Product>;
        const auto rows = static_cast<std::uint64_t>(depth) / Product::k_per_row;
        const std::byte* const end = a_ + rows / unroll * unroll * Product::parts * word_bytes;
        while (a_ != end) { // NOLINT(bugprone-infinite-loop): each row moves on
#pragma GCC unroll 1
            for (std::int64_t line = prefetch_.count; line > 0; --line, ahead_ += prefetch_.step)
                prefetch_to_l2(ahead_);
            if (four_streams_)
                prefetch_as_four_streams(Product::pairs_rows ? 2 * unroll : unroll);
            add_rows<unroll>(tile, terms);
        }
#pragma GCC unroll 1
        for (std::uint64_t rest = rows % unroll; rest > 0; --rest)
            add_row(tile, terms);
    }

    /// It reads the word that ends with each row of src, and shifts out the bytes that were already added.
    PRIMLET_INLINE void add_ragged_row(register_tile<sum, Rows, Vectors>& tile, int missing_bytes, code_terms terms) {
        a_ -= missing_bytes;
        add_row(tile, terms, 8 * missing_bytes);
    }

private:
    PRIMLET_INLINE const std::byte* place_of(int vector) const {
        return b_ + vector / PanelVectors * panel_stride_ + vector % PanelVectors * Product::vector_stride;
    }

    PRIMLET_INLINE void prefetch_as_four_streams(int rows) const {
        PRIMLET_UNROLL
        for (int index = 0; index < rows * Vectors * loads; ++index) {
            const int vector = index / loads % Vectors;
            const int within = index % loads * vector_bytes;
            if ((vector * Product::vector_stride + within) % cache_line == 0)
                prefetch_four_streams<cache_line>(address_of(place_of(vector)) + index / loads / Vectors * b_stride_ +
                                                  within);
        }
    }

    PRIMLET_INLINE sum weights_at(int vector, int part, code_terms terms, const std::uint16_t* halves) const {
        const std::byte* const from = place_of(vector);
        if constexpr (vector_bytes == cache_line) // With narrower vectors the hardware keeps up.
            if (part % Product::parts_per_load == 0 && part / Product::parts_per_load < loads &&
                vector * Product::vector_stride % cache_line == 0) {
                prefetch_to_l1(address_of(from) + part / Product::parts_per_load * vector_bytes + lead_);
                if (Product::pairs_rows)
                    prefetch_to_l1(address_of(from) + b_stride_ + lead_);
            }
        if constexpr (Product::pairs_rows)
            return Product::weights(from, from + b_stride_);
        else if constexpr (passes_halves)
            return Product::from_halves(load_raw<raw<std::uint16_t, lanes>>(halves + vector * lanes));
        else
            return Product::weights(from, part, terms.of_vector(vector));
    }

    PRIMLET_INLINE sum src_at(int row, int part, int shift) const {
        const sum word = broadcast_word<sum>(a_ + row * a_stride_ + part * word_bytes);
        return Product::takes_ragged_src ? bits_as<sum>(bits_as<raw<std::uint32_t>>(word) >> shift) : word;
    }

    template <int Count>
    PRIMLET_INLINE void add_rows(register_tile<sum, Rows, Vectors>& tile, code_terms terms) {
        add_row(tile, terms);
        if constexpr (Count > 1)
            add_rows<Count - 1>(tile, terms);
    }

    /// These are plain loops, since GCC keeps the tile in memory if nested lambdas capture it.
    PRIMLET_INLINE void add_row(register_tile<sum, Rows, Vectors>& tile, code_terms terms, int shift = 0) {
        constexpr bool holds_src = Rows < Vectors; // Whichever side is shorter waits in registers.
        constexpr int held_count = holds_src ? Rows : Vectors;
        alignas(vector_bytes) std::uint16_t halves[Vectors * lanes];
        if constexpr (passes_halves) {
            PRIMLET_UNROLL
            for (int vector = 0; vector < Vectors; vector += narrow_panel_vectors)
                store_raw(halves + vector * lanes, Product::template as_halves<2 * lanes>(place_of(vector)));
            asm("" : "+m"(halves)); // Converting them from memory takes half the instructions.
        }
        PRIMLET_UNROLL
        for (int part = 0; part < Product::parts; ++part) {
            if (part > 0 && part % Product::parts_per_load == 0 &&
                (loads > 1 || (vector_registers == 16 && Vectors > 2)))
                asm("" ::: "memory"); // Or GCC keeps the words of weights for the next part, and spills the sums.
            sum held[held_count];
            PRIMLET_UNROLL
            for (int index = 0; index < held_count; ++index)
                held[index] = holds_src ? src_at(index, part, shift) : weights_at(index, part, terms, halves);
            PRIMLET_UNROLL
            for (int outer = 0; outer < Rows + Vectors - held_count; ++outer) {
                const sum passing = holds_src ? weights_at(outer, part, terms, halves) : src_at(outer, part, shift);
                PRIMLET_UNROLL
                for (int index = 0; index < held_count; ++index)
                    if constexpr (holds_src)
                        Product::add(tile.sums[index][outer], held[index], passing);
                    else
                        Product::add(tile.sums[outer][index], passing, held[index]);
            }
        }
        a_ += Product::parts * word_bytes;
        b_ += Product::pairs_rows ? 2 * b_stride_ : b_stride_;
        asm("" : "+r"(a_), "+r"(b_)); // Or GCC gives each address a register of its own, and runs out of them.
    }

    const std::byte* a_;
    const std::byte* b_;
    std::int64_t a_stride_;
    std::int64_t b_stride_;
    std::int64_t panel_stride_;
    std::uintptr_t ahead_;
    const prefetch_walk& prefetch_;
    std::int64_t lead_; ///< It is a constant for tall tiles, which have no register to spare.
    bool four_streams_;
};

template <class Sum, int Rows, int Vectors>
PRIMLET_INLINE void start_tile(register_tile<Sum, Rows, Vectors>& tile, const float* start) {
    if (start != nullptr)
        tile.for_each(
            [=](Sum& own, int row, int vector) { own = bits_as<Sum>(load(start + (row * Vectors + vector) * lanes)); });
    else
        tile.clear();
}

/// Calls visit(sum, row, the terms of its columns).
template <class Sum, int Rows, int Vectors, class Term, class Visit>
PRIMLET_INLINE void with_column_terms(register_tile<Sum, Rows, Vectors>& tile, const Term* terms,
                                      const fused_epilogue& fused, Visit visit) {
    const float* const first = reinterpret_cast<const float*>(terms) + fused.column;
    const vfloat last = load_up_to(first + (Vectors - 1) * lanes, lanes - fused.idle_lanes);
    tile.for_each([=](Sum& own, int row, int vector) {
        visit(own, row, vector == Vectors - 1 ? last : load(first + vector * lanes));
    });
}

template <int Rows, int Vectors>
PRIMLET_INLINE void store_as_bf16(register_tile<vfloat, Rows, Vectors>& tile, std::uint16_t* c, std::int64_t stride,
                                  int idle_lanes) {
    const int bytes = 2 * (Vectors * lanes - idle_lanes);
    PRIMLET_UNROLL
    for (int row = 0; row < Rows; ++row, c += stride) {
        PRIMLET_UNROLL
        for (int vector = 0; vector < Vectors; vector += 2)
            store_bytes_up_to(c + vector * lanes,
                              pair_to_bf16(tile.sums[row][vector], tile.sums[row][vector + (vector + 1 < Vectors)]),
                              vector + 2 < Vectors ? vector_bytes : bytes - 2 * vector * lanes);
    }
}

template <int Rows, int Vectors>
PRIMLET_INLINE void store_tile(register_tile<vfloat, Rows, Vectors>& tile, const tile_args& args) {
    if (const sum_terms* const terms = args.fused.terms; terms != nullptr && terms->bias != nullptr)
        with_column_terms(tile, terms->bias, args.fused, [](vfloat& own, int, vfloat bias) { own += bias; });
    float* const c = args.c;
    const std::int64_t c_stride = args.c_stride;
    if constexpr (has_bf16_rounding)
        if (args.fused.stores_bf16)
            return store_as_bf16(tile, reinterpret_cast<std::uint16_t*>(c), c_stride, args.fused.idle_lanes);
    const int last_lanes = lanes - args.fused.idle_lanes;
    tile.for_each([=](vfloat& own, int row, int vector) {
        if (vector < Vectors - 1 || last_lanes == lanes)
            store(c + row * c_stride + vector * lanes, own);
        else
            store_first(c + row * c_stride + vector * lanes, own, last_lanes);
    });
}

/// These steps are those of the rescale kernel, and give the same bits.
template <int Rows, int Vectors>
PRIMLET_INLINE void store_tile(register_tile<vint, Rows, Vectors>& tile, const tile_args& args) {
    using vword = raw<std::uint32_t>;
    const fused_epilogue& fused = args.fused;
    if (fused.terms == nullptr)
        return tile.for_each(
            [c = args.c](vint& own, int row, int vector) { store_raw(c + (row * Vectors + vector) * lanes, own); });
    const sum_terms& terms = *fused.terms;
    if (terms.column_sums != nullptr)
        with_column_terms(tile, terms.column_sums, fused,
                          [points = terms.row_zero_points + fused.row](vint& own, int row, vfloat sums) {
                              own = bits_as<vint>(bits_as<vword>(own) -
                                                  bits_as<vword>(sums) * static_cast<std::uint32_t>(points[row]));
                          });
    register_tile<vfloat, Rows, Vectors> reals;
    PRIMLET_UNROLL
    for (int index = 0; index < Rows * Vectors; ++index)
        reals.sums[index / Vectors][index % Vectors] = to_float(tile.sums[index / Vectors][index % Vectors]);
    if (terms.scales != nullptr)
        with_column_terms(reals, terms.scales, fused, [](vfloat& own, int, vfloat scales) { own *= scales; });
    if (terms.row_scales != nullptr)
        reals.for_each(
            [scales = terms.row_scales + fused.row](vfloat& own, int row, int) { own *= vfloat(scales[row]); });
    store_tile(reals, args);
}

template <class Product, int PanelVectors, int Rows, int Vectors>
[[gnu::flatten]] void multiply_tile(const tile_args& args) {
    register_tile<typename Product::sum, Rows, Vectors> tile;
    start_tile(tile, args.start);
    tile_walk<Product, PanelVectors, Rows, Vectors> walk{args};
    const bool is_ragged = Product::takes_ragged_src && args.missing_bytes != 0;
    walk.add_products(tile, args.depth - (is_ragged ? Product::k_per_row : 0), {});
    if constexpr (Product::takes_ragged_src)
        if (is_ragged)
            walk.add_ragged_row(tile, args.missing_bytes, {});
    store_tile(tile, args);
}

} // namespace primlet::cpu::gemm::PRIMLET_TIER
