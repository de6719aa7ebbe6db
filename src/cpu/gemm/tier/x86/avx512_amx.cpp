// The rows of AMX. Integer sums are the same on either unit, so a few rows or a short K are left to VNNI, which starts
// sooner. bf16 sums are not, so there even one row uses AMX.
#include "cpu/gemm/tier/x86/amx_dequantize.hpp"
#include "cpu/gemm/tier/x86/amx_few_rows.hpp"
#include "cpu/gemm/tier/x86/amx_groups.hpp"
#include "cpu/gemm/tier/x86/amx_piece.hpp"
#include "cpu/gemm/tier/x86/amx_small_k.hpp"
#include "cpu/gemm/tier/x86/amx_stacked.hpp"
#include "cpu/gemm/tier/x86/vnni.hpp"

namespace primlet::cpu::gemm::PRIMLET_TIER {

template <operands Types>
constexpr matrix_kernels over_all_of_k{multiply_piece<Types>, multiply_small_k<Types>};
constexpr matrix_kernels in_groups{multiply_in_groups, nullptr};

constexpr kernel on_amx(kernel row, const matrix_kernels& functions, shape_limits limits, float cost) {
    row.panel_width = row.mr = row.nr = tile_side;
    row.row_step = register_rows;
    row.matrix_unit = &functions;
    row.limits = limits;
    row.cost = cost;
    row.finish_cost = 6.5F;
    return row;
}

/// A group is at least half a step.
template <class Narrow>
constexpr kernel grouped_on_amx(kernel row) {
    row.widen = widen_weights<Narrow>;
    row.groups.least = register_row_bytes / 2;
    return on_amx(row, in_groups, {.least_rows = most_rows_widened_in_registers + 1, .least_depth = 1}, 0.12F);
}

template <class Codes>
constexpr kernel block_codes_on_amx(int weights_offset) {
    kernel row = grouped_on_amx<through<Codes, unsigned_weights>>(grouped_bytes);
    row.format = &Codes::format;
    row.weights_offset = weights_offset;
    return row;
}

template <class Splitter>
constexpr matrix_kernels of_floats{multiply_terms<Splitter>, nullptr, multiply_few_rows<Splitter>};
template <class Splitter>
constexpr matrix_kernels of_packs{multiply_terms<Splitter>, nullptr};
template <class Splitter>
constexpr matrix_kernels of_codes{multiply_codes<Splitter>, nullptr};

template <class Splitter>
constexpr const matrix_kernels& kernels_for() {
    if constexpr (Splitter::reads_codes)
        return of_codes<Splitter>;
    else if constexpr (Splitter::dequantizes || std::is_same_v<Splitter, fp8_splitter>)
        return of_packs<Splitter>;
    else
        return of_floats<Splitter>;
}

/// A group is at least one step, but in q6_k, whose K is whole steps and whose groups are applied as it is split.
template <class Splitter>
constexpr kernel terms_on_amx(bool has_groups) {
    constexpr int most_products = 6;
    kernel row = on_amx(splitting_row<Splitter>(most_products), kernels_for<Splitter>(), {}, 0.084F);
    row.panel_width = row.nr = Splitter::panel_width;
    row.groups = has_groups ? group_lengths{std::is_same_v<Splitter, block_dequantizer<unsigned_codes<6>>> ? 16 : 32,
                                            usual_groups.most}
                            : group_lengths{};
    return row;
}

template <class... Splitters>
constexpr std::array<kernel, sizeof...(Splitters)> terms_on_amx(bool has_groups, splitters<Splitters...> /*all*/) {
    return {terms_on_amx<Splitters>(has_groups)...};
}

using narrow_floats = splitters<f16_splitter<1>, f16_splitter<2>, bf16_splitter, fp8_splitter>;

constexpr auto rows = join_rows(
    terms_on_amx(true, dequantizers{}),
    terms_on_amx(false, splitters<f32_splitter<1>, f32_splitter<2>, f32_splitter<3>>{}),
    terms_on_amx(false, narrow_floats{}), terms_on_amx(true, narrow_floats{}), terms_on_amx(true, code_splitters{}),
    on_amx({src_form::bf16, &formats::bf16}, over_all_of_k<operands::bf16>, {.least_depth = 1}, 0.084F),
    on_amx(exact_bytes, over_all_of_k<operands::u8_by_s8>, {.least_rows = 3, .least_depth = 33}, 0.042F),
    grouped_on_amx<unsigned_bytes>(grouped_bytes), grouped_on_amx<unsigned_nibbles<unsigned_weights>>(grouped_nibbles),
    block_codes_on_amx<unsigned_codes<5>>(0), block_codes_on_amx<table_codes>(grouped_bytes.weights_offset));
constinit const kernel_table kernels = table_of("amx", rows);

} // namespace primlet::cpu::gemm::PRIMLET_TIER
