// The products that multiply in f32, by the type of their weights.
#include "cpu/matmul/tier/families.hpp"
#include "cpu/simd/fp8.hpp"

namespace primlet::cpu::PRIMLET_TIER {
namespace {

using vword = raw<std::uint32_t>;

struct f32_product : whole_words<vfloat, 1> {
    PRIMLET_INLINE static void add(vfloat& sum, vfloat src, vfloat weights) { accumulate(sum, src, weights); }
};

struct bf16_product : cut_words<f32_product, 2> {
    PRIMLET_INLINE static vfloat weights(const std::byte* from, int part, const float* /*zero_points*/) {
        return bf16_format::decode_alternate(reinterpret_cast<const std::uint16_t*>(from), part);
    }
};

/// f16 and FP8 are not interleaved, since their conversions take neighbouring elements.
struct f16_product : f32_product {
    static constexpr int vector_stride = 2 * lanes;

    PRIMLET_INLINE static vfloat weights(const std::byte* from, int /*part*/, const float* /*zero_points*/) {
        return half_to_float(load_raw<raw<std::uint16_t, lanes>>(from));
    }
};

/// The signed field of `Bits` that starts at bit `first` of each lane.
template <int Bits>
PRIMLET_INLINE vfloat field_as_float(vword words, int first) {
#if PRIMLET_TIER_WIDTH == 512
    if constexpr (Bits == 4)
        return _mm512_permutexvar_ps(bits_as<__m512i>(words >> first),
                                     _mm512_setr_ps(0, 1, 2, 3, 4, 5, 6, 7, -8, -7, -6, -5, -4, -3, -2, -1));
#elif PRIMLET_TIER_WIDTH == 256
    // Some processors shift only one vector a cycle, so a shuffle raises a field that ends with a byte.
    if (const int end = first + Bits; end % 8 == 0 && end < 32) {
        const vint order = (vint{0, 4, 8, 12, 0, 4, 8, 12} + (end / 8 - 1)) << 24;
        return to_float(bits_as<vint>(_mm256_shuffle_epi8(bits_as<__m256i>(words), bits_as<__m256i>(order))) >>
                        (32 - Bits));
    }
#endif
    return to_float(bits_as<vint>(words << (32 - Bits - first)) >> (32 - Bits));
}

template <int Bits, bool HasZeroPoints>
struct code_product : cut_words<f32_product, 32 / Bits> {
    PRIMLET_INLINE static vfloat weights(const std::byte* from, int part, const float* zero_points) {
        const vfloat code = field_as_float<Bits>(load_raw<vword>(from), part % 4 * 8 + part / 4 * 4);
        return HasZeroPoints ? code - load(zero_points) : code;
    }
};

[[gnu::flatten]] void expand_fp8(const expand_args& given) {
    const expand_args args = given;
    const fp8_format format{args.type, true};
    for (std::int64_t vector = 0; vector < args.width / lanes; ++vector) {
        const auto* const from = reinterpret_cast<const std::uint8_t*>(args.from.data) +
                                 vector / narrow_panel_vectors * args.from.panel_stride +
                                 vector % narrow_panel_vectors * lanes;
        for (std::int64_t row = 0; row < args.depth; ++row)
            store(reinterpret_cast<float*>(args.to) + row * args.width + vector * lanes,
                  load_as_real(format, from + row * args.from.stride));
    }
}

template <int Rows, int Columns>
constexpr void add_dot_tile(dot_family& dots) {
    if constexpr (Rows * Columns <= vector_registers / 2) {
        dots.tiles[Columns][Rows] = multiply_dot_tile<Rows, Columns>;
        dots.tallest[Columns] = Rows;
    }
}

constexpr int dot_columns = lanes / 4;

template <int... Index>
constexpr dot_family make_dots(std::integer_sequence<int, Index...> /*all*/) {
    dot_family dots{};
    dots.most_columns = dot_columns;
    (add_dot_tile<Index / dot_columns + 1, Index % dot_columns + 1>(dots), ...);
    return dots;
}

template <int Bits, bool HasZeroPoints>
constexpr product_kernels by_codes =
    widening<code_product<Bits, HasZeroPoints>, f32_product, summed::in_runs>(src_form::f32, 1);

constexpr const tile_family* f32_tiles = &family_of<f32_product, tile_sizes::all>;

} // namespace

constinit const float_kernels float_gemm{.lanes = lanes,
                                         .strip_vectors = strip_vectors,
                                         .dots =
                                             make_dots(std::make_integer_sequence<int, max_tile_rows * dot_columns>{}),
                                         .f32 = {src_form::f32, f32_tiles, nullptr, nullptr, 1},
                                         .bf16 = widening<bf16_product, f32_product>(src_form::f32, 1),
                                         .f16 = widening<f16_product, f32_product>(src_form::f32, 1),
                                         .fp8 = {src_form::f32, nullptr, expand_fp8, f32_tiles, 1},
                                         .bytes = {by_codes<8, false>, by_codes<8, true>},
                                         .nibbles = {by_codes<4, false>, by_codes<4, true>},
                                         .f32_in_runs = &family_of<f32_product, tile_sizes::expanded, summed::in_runs>};

} // namespace primlet::cpu::PRIMLET_TIER
