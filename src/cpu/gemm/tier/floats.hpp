// The rows that multiply in f32, whatever the type of their weights.
#pragma once

#include "cpu/gemm/tier/rows.hpp"
#include "cpu/simd/fp8.hpp"

namespace primlet::cpu::gemm::PRIMLET_TIER {

struct f32_product : whole_words<vfloat, 1> {
    PRIMLET_INLINE static void add(vfloat& sum, auto src, vfloat weights) { accumulate(sum, src, weights); }
};

struct bf16_product : cut_words<f32_product, 2> {
    PRIMLET_INLINE static vfloat weights(const std::byte* from, int part, const float* /*zero_points*/) {
        return bf16_format::decode_alternate(reinterpret_cast<const std::uint16_t*>(from), part);
    }
};

struct f16_product : f32_product {
    static constexpr int vector_stride = 2 * lanes;

    PRIMLET_INLINE static vfloat weights(const std::byte* from, int /*part*/, const float* /*zero_points*/) {
        return half_to_float(load_raw<raw<std::uint16_t, lanes>>(from));
    }
};

template <int Bits, bool HasZeroPoints>
struct code_product : cut_words<f32_product, 32 / Bits> {
    PRIMLET_INLINE static vfloat weights(const std::byte* from, int part, const float* zero_points) {
        const vfloat code = field_as_float<Bits>(load_raw<raw<std::uint32_t>>(from), part % 4 * 8 + part / 4 * 4);
        return HasZeroPoints ? code - load(zero_points) : code;
    }
};

[[gnu::flatten]] inline void widen_fp8(const widen_args& given) {
    const widen_args args = given;
    const fp8_format format{args.type, true};
    for (std::int64_t column = 0; column < args.width; column += lanes)
        for (std::int64_t row = 0; row < args.depth; ++row)
            store(reinterpret_cast<float*>(args.to.data + row * args.to.stride) + column,
                  load_as_real(format, reinterpret_cast<const std::uint8_t*>(args.from.data) + row * args.from.stride +
                                           column));
}

template <int Columns, int... Row>
constexpr tile_set make_dot_tiles(std::integer_sequence<int, Row...> /*all*/) {
    tile_set set{};
    ((set.tiles[1][Row + 1] = multiply_dot_tile<Row + 1, Columns>), ...);
    set.tallest[1] = sizeof...(Row);
    set.k_unroll = lanes;
    set.masks_one_vector = true;
    return set;
}

template <int Columns>
constexpr tile_set dot_tiles =
    make_dot_tiles<Columns>(std::make_integer_sequence<int, std::min(vector_registers / 2 / Columns, 8)>{});

/// A row for each N of up to a quarter of a vector. Adding up the lanes costs as much as several steps along K.
template <int... Index>
constexpr std::array<kernel, sizeof...(Index)> dot_rows(std::integer_sequence<int, Index...> /*all*/) {
    return {kernel{.src = src_form::f32,
                   .format = &formats::f32_columns,
                   .panel_width = 1,
                   .mr = dot_tiles<Index + 1>.tallest[1],
                   .nr = lanes,
                   .tiles = &dot_tiles<Index + 1>,
                   .limits = {.least_depth = 16 * (Index + 1), .most_columns = Index + 1}}...};
}

/// Integer weights are always summed in groups, so that their scales and zero points have one path.
template <int Bits>
constexpr auto code_rows(const packed_format& format) {
    const auto rows = [&]<bool HasZeroPoints>(std::bool_constant<HasZeroPoints> /*which*/) {
        return widening<code_product<Bits, HasZeroPoints>, f32_product, summed::in_groups>(
            {.src = src_form::f32, .format = &format, .groups = usual_groups, .symmetric_only = !HasZeroPoints});
    };
    return join_rows(rows(std::false_type{}), rows(std::true_type{}));
}

constexpr kernel grouped_floats(const packed_format& format, void (*widen)(const widen_args&)) {
    return with_widened_tiles<f32_product, summed::in_groups>(
        {.src = src_form::f32, .format = &format, .groups = usual_groups}, widen);
}

constexpr auto f32_rows =
    join_rows(dot_rows(std::make_integer_sequence<int, lanes / 4>{}),
              with_tiles<f32_product, tile_sizes::all>({src_form::f32, &formats::f32}),
              widening<bf16_product, f32_product>({src_form::f32, &formats::bf16}),
              widening<f16_product, f32_product>({src_form::f32, &formats::f16}),
              with_widened_tiles<f32_product, summed::at_once>({src_form::f32, &formats::fp8}, widen_fp8),
              grouped_floats(formats::bf16, widen_weights<bf16_product>),
              grouped_floats(formats::f16, widen_weights<f16_product>), grouped_floats(formats::fp8, widen_fp8),
              code_rows<8>(formats::int8), code_rows<4>(formats::int4));

} // namespace primlet::cpu::gemm::PRIMLET_TIER
