// Splits src and each format of weights into bf16 terms, for AMX and AVX-512 BF16. See splitting.hpp.
//
// A splitter of weights has:
//   format, panel_width, vector_stride   of the pack that it reads
//   terms, gain                          what it makes of each weight
//   terms_in_weight                      how many terms would hold all of one
//   depth, packed_rows                   how much of K one call covers, and in how many rows of the pack
//   reads_codes                          its weights are integers
//   has_zero_points, weights_offset      whether it subtracts them, and what they then include
//   dequantizes                          see split_weights
//   split(first, last, values)           the words for one vector of columns, from its first and last packed row
//   terms_at(first, last)                for f32, f16 and bf16: the same before they are paired into words
#pragma once

#include "cpu/gemm/kernel.hpp"
#include "cpu/gemm/tier/float_products.hpp"
#include "cpu/simd/fp8.hpp"
#include "cpu/simd/x86/bf16_terms.hpp"

namespace primlet::cpu::gemm::PRIMLET_TIER {

template <int Terms>
[[gnu::flatten]] void split_rows(const split_rows_args& given) {
    const split_rows_args args = given;
    // Four rows at once give the prefetcher four streams.
    constexpr std::int64_t together = 4;
    for (std::int64_t first = 0; first < args.rows; first += together)
        for (std::int64_t at = 0; at < args.count; at += step_depth)
            for (std::int64_t row = first; row < smaller(first + together, args.rows); ++row) {
                const float* const from = args.from.data + row * args.from.stride + at;
                const std::int64_t left = args.count - at;
                prefetch_to_l2(address_of(from) + together * args.from.stride * word_bytes);
                prefetch_to_l2(address_of(from) + together * args.from.stride * word_bytes + cache_line);
                vfloat low[Terms];
                vfloat high[Terms];
                split(load_up_to(from, left), term_gain, low);
                split(left > lanes ? load_up_to(from + lanes, left - lanes) : vfloat(0.0F), term_gain, high);
                std::byte* const to = args.to.data + row * args.to.stride + at / step_depth * args.step_stride;
                for_each_of<Terms>(
                    [&](int term) { store_raw(to + term * args.term_stride, high_halves(low[term], high[term])); });
            }
}

[[gnu::flatten]] inline bool remove_gain(float* sums, std::int64_t count, float factor) {
    raw<std::uint32_t> nans{}; // A sum times 0 is NaN unless it is finite.
#pragma GCC unroll 4
    for (std::int64_t at = 0; at < count; at += lanes) {
        const vfloat sum = load(sums + at);
        nans |= bits_as<raw<std::uint32_t>>(sum * 0.0F);
        store(sums + at, sum * factor);
    }
    return !has_nan(bits_as<vfloat>(nans), bits_as<vfloat>(nans));
}

constexpr split_helpers helpers_for_terms{{split_rows<1>, split_rows<2>, split_rows<3>}, remove_gain};

/// Rows of words that follow each other along K.
template <int Rows, int Terms>
struct term_words {
    vfloat of[Rows][Terms];
};

/// The terms of an even k and of the next.
template <int Terms>
struct term_pairs {
    [[nodiscard]] PRIMLET_INLINE vfloat words(int term) const { return pair_lanes(of[0][term], of[1][term]); }

    vfloat of[2][Terms];
};

/// The base for a format whose words have `Kr` elements of so many bits.
template <const packed_format& Format, int Bits, int Kr, int Terms = 1>
struct splitter {
    static constexpr const packed_format& format = Format;
    static constexpr int panel_width = (Bits == 32 ? strip_vectors : narrow_panel_vectors) * lanes;
    static constexpr int vector_stride = lanes * Kr * Bits / 8;
    static constexpr int terms = Terms;
    static constexpr int terms_in_weight = 1;
    static constexpr float gain = term_gain;
    static constexpr int depth = Kr == 1 ? 2 : Kr;
    static constexpr int packed_rows = depth / Kr;
    static constexpr bool reads_codes = Kr > 2;
    static constexpr bool has_zero_points = false;
    static constexpr int weights_offset = 0;
    static constexpr bool dequantizes = false;
    using words = term_words<depth / 2, Terms>;

    PRIMLET_INLINE explicit splitter(primlet_type /*weights*/) {}
};

template <class Product, const packed_format& Format, int Bits, int Terms>
struct float_splitter : splitter<Format, Bits, 1, Terms> {
    using float_splitter::splitter::splitter;
    static constexpr int terms_in_weight = terms_in_type(Bits == 32 ? PRIMLET_F32 : PRIMLET_F16);

    PRIMLET_INLINE static term_pairs<Terms> terms_of(vfloat even, vfloat odd) {
        term_pairs<Terms> pairs;
        cpu::split(even, term_gain, pairs.of[0]);
        cpu::split(odd, term_gain, pairs.of[1]);
        return pairs;
    }

    PRIMLET_INLINE static term_pairs<Terms> terms_at(const std::byte* first, const std::byte* last) {
        return terms_of(Product::weights(first, 0, {}), Product::weights(last, 0, {}));
    }

    PRIMLET_INLINE static auto split(const std::byte* first, const std::byte* last, code_terms /*values*/) {
        const term_pairs<Terms> pairs = terms_at(first, last);
        term_words<1, Terms> words;
        for_each_of<Terms>([&](int term) { words.of[0][term] = pairs.words(term); });
        return words;
    }
};

template <int Terms>
using f32_splitter = float_splitter<f32_product, formats::f32, 32, Terms>;
template <int Terms>
using f16_splitter = float_splitter<f16_product, formats::f16, 16, Terms>;

struct bf16_splitter : splitter<formats::bf16, 16, 2> {
    using splitter::splitter;

    PRIMLET_INLINE static term_pairs<1> terms_at(const std::byte* first, const std::byte* /*last*/) {
        return {{{bf16_product::weights(first, 0, {}) * gain}, {bf16_product::weights(first, 1, {}) * gain}}};
    }

    PRIMLET_INLINE static words split(const std::byte* first, const std::byte* last, code_terms /*values*/) {
        return {{{terms_at(first, last).words(0)}}};
    }
};

class fp8_splitter : public splitter<formats::fp8, 8, 1> {
public:
    static constexpr float gain = 1;

    PRIMLET_INLINE explicit fp8_splitter(primlet_type weights) : splitter(weights), fp8_(weights, true) {}

    PRIMLET_INLINE words split(const std::byte* first, const std::byte* last, code_terms /*values*/) const {
        return {{{pair_lanes(load_as_real(fp8_, reinterpret_cast<const std::uint8_t*>(first)),
                             load_as_real(fp8_, reinterpret_cast<const std::uint8_t*>(last)))}}};
    }

private:
    fp8_format fp8_;
};

/// Moves the bytes of each word. `order` has a byte for each place, which is 0x80 for a zero.
PRIMLET_INLINE raw<std::uint32_t> within_words(raw<std::uint32_t> words, std::uint32_t order) {
    const raw<std::uint32_t> starts =
        (bits_as<raw<std::uint32_t>>(vint{0, 1, 2, 3, 0, 1, 2, 3, 0, 1, 2, 3, 0, 1, 2, 3})) * 0x04040404;
    return bits_as<raw<std::uint32_t>>(_mm512_shuffle_epi8(bits_as<__m512i>(words), bits_as<__m512i>(starts + order)));
}

/// A byte at the top of a word converts to its code times the gain.
template <bool HasZeroPoints>
struct byte_splitter : splitter<formats::int8, 8, 4> {
    using splitter::splitter;
    static constexpr bool has_zero_points = HasZeroPoints;
    static_assert(gain == 0x1p24F);

    PRIMLET_INLINE static words split(const std::byte* first, const std::byte* /*last*/, code_terms values) {
        const auto bytes = load_raw<raw<std::uint32_t>>(first);
        const auto real = [=](raw<std::uint32_t> top) {
            const vfloat code = to_float(bits_as<vint>(top));
            return HasZeroPoints ? mul_add(load(values.zero_points + values.column), vfloat(-gain), code) : code;
        };
        return {{{pair_lanes(real(bytes << 24), real(within_words(bytes, 0x01808080)))},
                 {pair_lanes(real(within_words(bytes, 0x02808080)), real(bytes & 0xFF000000))}}};
    }
};

/// Nibbles look up their bf16 in a register, by five bits, which also hold a code less a zero point.
template <bool HasZeroPoints>
struct nibble_splitter : splitter<formats::int4, 4, 8> {
    using splitter::splitter;
    static constexpr float gain = 1;
    static constexpr bool has_zero_points = HasZeroPoints;
    static constexpr int weights_offset = HasZeroPoints ? 8 : 0;

    PRIMLET_INLINE static words split(const std::byte* first, const std::byte* /*last*/, code_terms values) {
        using vword = raw<std::uint32_t>;
        const vword nibbles = within_words(load_raw<vword>(first), 0x03010200); // Each half then starts with a pair.
        const auto indices = [=](vword low) {
            if constexpr (HasZeroPoints) {
                const auto points =
                    __builtin_convertvector(load_raw<raw<float>>(values.zero_points + values.column), vint);
                return bits_as<vword>(bits_as<vbyte>((low & 0x0F0F0F0F) ^ 0x08080808) -
                                      bits_as<vbyte>(within_words(bits_as<vword>(points), 0)));
            }
            return low;
        };
        const auto look_up = [](vword places) {
            return bits_as<vfloat>(_mm512_permutexvar_epi16(bits_as<__m512i>(places), load_raw<__m512i>(table.values)));
        };
        const vword low = indices(nibbles);
        const vword high = indices(nibbles >> 4);
        return {{{look_up(low)}, {look_up(low >> 8)}, {look_up(high)}, {look_up(high >> 8)}}};
    }

private:
    static constexpr auto table = [] {
        struct {
            alignas(vector_bytes) std::uint16_t values[32];
        } bf16{};
        constexpr int half = HasZeroPoints ? 16 : 8;
        for (int index = 0; index < 32; ++index)
            bf16.values[index] =
                __builtin_bit_cast(std::uint32_t, static_cast<float>((index + half) % (2 * half) - half)) >> 16;
        return bf16;
    }();
};

template <class... Splitters>
struct splitters {};

using code_splitters =
    splitters<byte_splitter<false>, byte_splitter<true>, nibble_splitter<false>, nibble_splitter<true>>;

/// The row for a splitter, without its kernels.
template <class Splitter>
constexpr kernel splitting_row(int most_products) {
    return {.src = src_form::terms,
            .format = &Splitter::format,
            .split = {Splitter::terms, Splitter::gain, most_products, &helpers_for_terms, Splitter::dequantizes},
            .weights_offset = Splitter::weights_offset,
            .symmetric_only = !Splitter::has_zero_points};
}

/// Splits one vector of columns at `from`, of which only `depth` along K may be read. Zeros follow that.
template <class Splitter>
PRIMLET_INLINE void split_vector(const Splitter& own, dense_rows<const std::byte> from, std::int64_t depth,
                                 code_terms values, dense_rows<std::byte> to, std::int64_t term_stride) {
    static constexpr std::byte zeros[Splitter::vector_stride]{};
    const auto words = own.split(depth > 0 ? from.data : zeros,
                                 depth > 1 ? from.data + (Splitter::packed_rows - 1) * from.stride : zeros, values);
    for_each_of<Splitter::depth / 2 * Splitter::terms>([&](int index) {
        const int row = index / Splitter::terms;
        const int term = index % Splitter::terms;
        store_raw(to.data + row * to.stride + term * term_stride, words.of[row][term]);
    });
}

} // namespace primlet::cpu::gemm::PRIMLET_TIER
