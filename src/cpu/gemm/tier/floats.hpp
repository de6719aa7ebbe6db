// The rows that multiply in f32, whatever the type of their weights.
#pragma once

#include "cpu/gemm/tier/float_products.hpp"
#include "cpu/gemm/tier/rows.hpp"
#include "cpu/simd/fp8.hpp"

namespace primlet::cpu::gemm::PRIMLET_TIER {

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
        {.src = src_form::f32, .format = &format, .groups = usual_groups, .symmetric_only = true}, widen);
}

/// Other types of FP8 have no such short way to f32.
template <primlet_type Type>
constexpr auto fp8_rows() {
    const kernel row{.src = src_form::f32, .format = &formats::fp8, .symmetric_only = true, .only_type = Type};
    kernel in_groups = row;
    in_groups.groups = usual_groups;
    if constexpr (is_sse2) // It has no instruction for f16.
        return std::array<kernel, 0>{};
    else
        return join_rows(widening<fp8_product<Type>, f32_product>(row),
                         widening<fp8_product<Type>, f32_product, summed::in_groups>(in_groups));
}

constexpr kernel codes_as_floats(bool symmetric_only) {
    return {.src = src_form::f32, .format = &formats::int8, .groups = usual_groups, .symmetric_only = symmetric_only};
}

constexpr auto f32_rows =
    join_rows(dot_rows(std::make_integer_sequence<int, lanes / 4>{}),
              with_tiles<f32_product, tile_sizes::all>({src_form::f32, &formats::f32}),
              widening<bf16_product, f32_product>({src_form::f32, &formats::bf16}),
              widening<f16_product, f32_product>({src_form::f32, &formats::f16}), fp8_rows<PRIMLET_F8_E4M3>(),
              fp8_rows<PRIMLET_F8_E5M2>(),
              with_widened_tiles<f32_product, summed::at_once>({src_form::f32, &formats::fp8}, widen_fp8),
              grouped_floats(formats::bf16, widen_weights<bf16_product>),
              grouped_floats(formats::f16, widen_weights<f16_product>), grouped_floats(formats::fp8, widen_fp8),
              code_rows<8>(formats::int8), code_rows<4>(formats::int4),
              unsigned_code_rows<code_product<8, true>, f32_product>(codes_as_floats(false)),
              rows_through<table_codes, code_product<8, false>, f32_product>(codes_as_floats(true)));

} // namespace primlet::cpu::gemm::PRIMLET_TIER
