// The micro-kernels for integers in groups of 16 or 32, as the block types have. They are weight-stationary: they widen
// one group of a panel's codes and values where those lie in the pack, and pass all their rows by it. So they need no
// copy of either, and take any number of rows. Their arithmetic is that of groups.hpp, and gives the same bits.
#pragma once

#include "cpu/gemm/tier/rows.hpp"
#include "cpu/gemm/tier/x86/value_readers.hpp"

namespace primlet::cpu::gemm::PRIMLET_TIER {

/// Where a kernel is along K.
template <class Product, class Values, int Vectors>
class group_walk {
    static constexpr int packed_rows = Values::group / Product::k_per_row;
    static constexpr int panels = (Vectors + 1) / narrow_panel_vectors;
    static constexpr int row_bytes = narrow_panel_vectors * Product::vector_stride;
    static constexpr int lines = packed_rows * row_bytes / cache_line; ///< In each panel.
    static constexpr int lead = 48 * vector_bytes;                     ///< Of the prefetches.

public:
    static constexpr int words = packed_rows * Product::parts; ///< Of a row of src, in a group.

    PRIMLET_INLINE explicit group_walk(const tile_args& args)
        : args_(args), b_(args.b.data), end_(b_ + args.depth / Values::group * packed_rows * stride()) {}

    [[nodiscard]] PRIMLET_INLINE bool has_group() const { return b_ != end_; }

    PRIMLET_INLINE void next_group() {
        b_ += packed_rows * stride();
        ++group_;
    }

    [[nodiscard]] PRIMLET_INLINE const std::byte* src() const { return args_.a + group_ * words * word_bytes; }

    PRIMLET_INLINE void start_group() {
        // Towards its end, each panel prefetches the start of the next tile's.
        ahead_ = address_of(b_) + lead + (end_ - b_ > lead ? 0 : panels * args_.b.panel_stride - (end_ - args_.b.data));
        if (args_.own_weights == prefetching::four_streams) {
            PRIMLET_UNROLL
            for (int line = 0; line < panels * lines; ++line)
                prefetch_four_streams<cache_line>(address_of(b_) + line / lines * args_.b.panel_stride +
                                                  line % lines * cache_line);
        }
        prefetch_next_scales(args_.groups, group_);
    }

    /// Reads the group's values into `columns`, to which the result refers.
    PRIMLET_INLINE tile_terms read_terms(column_values<Vectors>& columns) const {
        const group_terms& groups = args_.groups;
        Values::read(groups, group_ * Values::group, columns);
        return {columns.scales,
                columns.zero_points,
                columns.mins,
                groups.row_scales + group_,
                groups.row_sums + group_,
                groups.row_stride,
                Values::has_zero_points,
                Values::has_mins(groups),
                true};
    }

    /// The weights for one word of src. The prefetches are spread over the words, since a burst is a fifth slower.
    PRIMLET_INLINE void widen(int word, vint* weights) {
        PRIMLET_UNROLL
        for (int vector = 0; vector < Vectors; ++vector) {
            const std::int64_t offset = vector / narrow_panel_vectors * args_.b.panel_stride;
            const int in_panel = vector % narrow_panel_vectors;
            PRIMLET_UNROLL
            for (int line = word * lines / words; line < (word + 1) * lines / words; ++line)
                if (in_panel == 0)
                    prefetch_to_l1(ahead_ + offset + line * cache_line);
            weights[vector] =
                Product::weights(b_ + offset + word / Product::parts * stride() + in_panel * Product::vector_stride,
                                 word % Product::parts, {.table = args_.groups.table});
        }
        asm("" : "+r"(ahead_) : "v"(weights[Vectors - 1])); // Or GCC moves the prefetches together again.
    }

private:
    [[nodiscard]] PRIMLET_INLINE std::int64_t stride() const { return Vectors > 1 ? row_bytes : args_.b.stride; }

    const tile_args& args_;
    const std::byte* b_;
    const std::byte* end_;
    std::int64_t group_ = 0;
    std::uintptr_t ahead_ = 0;
};

/// Adds the products of one word to a sum. Where the Product has runs, they wait in `run` until that ends.
template <class Product>
PRIMLET_INLINE void add_word(int word, vint& sum, vint& run, vint src, vint weights) {
    if constexpr (Product::longest_run == 0) {
        Product::add(sum, src, weights);
    } else {
        if (word % Product::longest_run == 0)
            run = Product::start_run(src, weights);
        else
            Product::add(run, src, weights);
        if ((word + 1) % Product::longest_run == 0) {
            sum += Product::end_run(run);
            asm("" : "+v"(sum)); // Or GCC ends all the runs together, and spills them until then.
        }
    }
}

/// One group's sums for so many rows. weights(word, to) gives the vectors for each word.
template <class Product, int Words, int Rows, int Vectors, class Weights>
PRIMLET_INLINE register_tile<vfloat, Rows, Vectors> sum_group(dense_rows<const std::byte> a, Weights weights) {
    const std::byte* rows[Rows];
    PRIMLET_UNROLL
    for (int row = 0; row < Rows; ++row) {
        rows[row] = a.data + row * a.stride;
        asm("" : "+r"(rows[row])); // Or GCC gives each word's offset a register, and runs out of them.
    }
    // A row takes a short run at once, so that only one row's runs need registers.
    constexpr int step = Product::longest_run == 2 && Rows > 1 ? 2 : 1;
    register_tile<vint, Rows, Vectors> sums;
    register_tile<vint, Rows, Vectors> runs;
    sums.clear();
    runs.clear();
    PRIMLET_UNROLL
    for (int first = 0; first < Words; first += step) {
        vint held[step][Vectors];
        PRIMLET_UNROLL
        for (int word = 0; word < step; ++word)
            weights(first + word, held[word]);
        PRIMLET_UNROLL
        for (int index = 0; index < Rows * step; ++index) {
            const int row = index / step;
            const int word = first + index % step;
            const vint src = broadcast_word<vint>(rows[row] + word * word_bytes);
            PRIMLET_UNROLL
            for (int vector = 0; vector < Vectors; ++vector)
                add_word<Product>(word, sums.sums[row][vector], runs.sums[row][vector], src,
                                  held[word - first][vector]);
        }
    }
    register_tile<vfloat, Rows, Vectors> reals;
    PRIMLET_UNROLL
    for (int index = 0; index < Rows * Vectors; ++index)
        reals.sums[index / Vectors][index % Vectors] = to_float(sums.sums[index / Vectors][index % Vectors]);
    return reals;
}

PRIMLET_INLINE void copy_totals(const float* from, std::int64_t count, float* to) {
#pragma GCC unroll 4
    for (std::int64_t at = 0; at < count; at += lanes)
        store(to + at, from != nullptr ? load(from + at) : vfloat(0.0F));
}

/// Up to four rows multiply the weights as they are widened, which is up to twice as fast as what follows.
template <class Product, class Values, int Rows, int Vectors>
[[gnu::flatten]] void multiply_in_registers(const tile_args& args) {
    using walker = group_walk<Product, Values, Vectors>;
    alignas(vector_bytes) float totals[Rows * Vectors * lanes];
    copy_totals(args.start, Rows * Vectors * lanes, totals);
    for (walker walk{args}; walk.has_group(); walk.next_group()) {
        walk.start_group();
        auto sums = sum_group<Product, walker::words, Rows, Vectors>({walk.src(), args.a_stride},
                                                                     [&](int word, vint* to) { walk.widen(word, to); });
        column_values<Vectors> columns; // Until now, there were no registers for them.
        add_group<true>(sums, walk.read_terms(columns), totals, totals);
    }
    copy_totals(totals, Rows * Vectors * lanes, args.c);
}

/// More rows share the widened group from L1, and keep their totals in c.
template <class Product, class Values, int Vectors>
[[gnu::flatten]] void multiply_any_rows(const tile_args& args) {
    using walker = group_walk<Product, Values, Vectors>;
    copy_totals(args.start, args.groups.rows * Vectors * lanes, args.c);
    for (walker walk{args}; walk.has_group(); walk.next_group()) {
        struct {
            vint weights[walker::words][Vectors];
            column_values<Vectors> columns;
        } group;
        walk.start_group();
        tile_terms terms = walk.read_terms(group.columns);
        PRIMLET_UNROLL
        for (int word = 0; word < walker::words; ++word)
            walk.widen(word, group.weights[word]);
        const auto weights = [&](int word, vint* to) {
            for_each_of<Vectors>([&](int vector) { to[vector] = group.weights[word][vector]; });
        };

        dense_rows<const std::byte> a{walk.src(), args.a_stride};
        float* totals = args.c;
        int left = args.groups.rows;
        const auto pass_rows = [&]<int Rows>(std::integral_constant<int, Rows> /*at_once*/) {
            for (; left >= Rows; left -= Rows) {
                // Otherwise GCC keeps the weights in registers that the sums need, and a counter for each address.
                asm("" : "+m"(group), "+r"(a.data), "+r"(totals), "+r"(terms.row_scales), "+r"(terms.row_sums));
                auto sums = sum_group<Product, walker::words, Rows, Vectors>(a, weights);
                add_group<true>(sums, terms, totals, totals);
                a.data += Rows * a.stride;
                totals += Rows * Vectors * lanes;
                terms.row_scales += Rows * terms.row_stride;
                terms.row_sums += Rows * terms.row_stride;
            }
        };
        if constexpr (Vectors > 1)
            pass_rows(std::integral_constant<int, 4>{});
        pass_rows(std::integral_constant<int, 1>{});
    }
}

/// With so many rows, widening a group takes a twentieth of the time.
constexpr int stationary_rows = 32;
static_assert(stationary_rows * narrow_panel_vectors * lanes <= max_tile_floats);

/// One row takes two panels at once, since two streams come from memory a fifth faster than one.
template <class Product, class Values>
constexpr tile_set stationary_tiles = [] {
    tile_set set{};
    for (int rows = 1; rows <= max_tile_rows; ++rows) {
        set.tiles[1][rows] = multiply_any_rows<Product, Values, 1>;
        set.tiles[2][rows] = multiply_any_rows<Product, Values, 2>;
    }
    set.tiles[2][1] = multiply_in_registers<Product, Values, 1, 2>;
    set.tiles[2][2] = multiply_in_registers<Product, Values, 2, 2>;
    set.tiles[2][3] = multiply_in_registers<Product, Values, 3, 2>;
    set.tiles[2][4] = multiply_in_registers<Product, Values, 4, 2>;
    set.tiles[4][1] = multiply_in_registers<Product, Values, 1, 4>;
    set.tallest[1] = set.tallest[2] = stationary_rows;
    set.tallest[4] = 1;
    set.widest[1] = 4;
    set.k_unroll = Values::group;
    return set;
}();

/// Completes a row of the table for integers in groups.
template <class Product, class Values = any_values>
constexpr kernel stationary(kernel row) {
    row.tiles = &stationary_tiles<Product, Values>;
    row.widen = nullptr;
    row.mr = stationary_rows;
    row.panel_width = row.nr = narrow_panel_vectors * lanes;
    row.groups.least = Values::group;
    row.is_stationary = true;
    row.only_type = Values::type;
    row.limits = {.depth_multiple = Values::type == PRIMLET_UNDEFINED ? Values::group : 1};
    return row;
}

/// The same for a block type that `Codes` reads, from a row for int8. The kernel adds `Offset` to each code.
template <primlet_type Type, class Codes, class Bytes, int Offset = 0>
constexpr kernel stationary_through(kernel row) {
    row.format = &Codes::format;
    row.weights_offset = Offset;
    return stationary<through<Codes, Bytes>, block_values<Type, Offset != 0>>(row);
}

/// For codes of 4 to 6 bits that stand for themselves. Bytes<bits> multiplies such codes as unsigned bytes.
template <template <int> class Bytes>
constexpr auto stationary_small_codes(const kernel& nibbles) {
    kernel wider = nibbles;
    wider.groups = usual_groups;
    return std::array{stationary<unsigned_nibbles<Bytes<4>>, block_values<PRIMLET_Q4_0>>(nibbles),
                      stationary<unsigned_nibbles<Bytes<4>>, block_values<PRIMLET_Q4_K>>(nibbles),
                      stationary<unsigned_nibbles<Bytes<4>>>(nibbles),
                      stationary_through<PRIMLET_Q5_0, unsigned_codes<5>, Bytes<5>>(wider),
                      stationary_through<PRIMLET_Q5_K, unsigned_codes<5>, Bytes<5>>(wider),
                      stationary_through<PRIMLET_Q6_K, unsigned_codes<6>, Bytes<6>>(wider)};
}

/// A src in groups of 16 splits the block types' groups of 32. That is too rare to be worth more than a widened copy.
template <class Bytes, class Wide>
constexpr auto half_group_rows(const kernel& row) {
    kernel unsigned_row = row;
    unsigned_row.weights_offset = 0;
    return std::array{widened_through<unsigned_codes<5>, Bytes, Wide>(unsigned_row),
                      widened_through<table_codes, Bytes, Wide>(row)};
}

} // namespace primlet::cpu::gemm::PRIMLET_TIER
