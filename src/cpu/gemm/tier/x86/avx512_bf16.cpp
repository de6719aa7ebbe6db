// The product of bf16 pairs, with AVX-512 BF16. It is twice as fast as f32 at best, so it splits into one term only.
#include "cpu/gemm/tier/rescale.hpp"
#include "cpu/gemm/tier/rows.hpp"
#include "cpu/gemm/tier/x86/splitters.hpp"

namespace primlet::cpu::gemm::PRIMLET_TIER {

struct pair_product : whole_words<vfloat, 2> {
    static constexpr bool takes_ragged_src = true;
    static constexpr bool has_long_latency = true; // A Zen 5 starts two a cycle, and each takes six.

    PRIMLET_INLINE static void add(vfloat& sum, vfloat src, vfloat weights) {
        asm("vdpbf16ps %2, %1, %0" : "+v"(sum.data) : "v"(src.data), "v"(weights.data));
    }
};

template <class Splitter>
struct split_in_registers : cut_words<pair_product, Splitter::depth / 2> {
    static constexpr int vector_stride = Splitter::vector_stride;
    static constexpr bool pairs_rows = Splitter::packed_rows == 2;
    static constexpr bool takes_ragged_src = false;
    static constexpr bool has_long_latency = false;

    PRIMLET_INLINE static vfloat weights(const std::byte* from, int part, code_terms terms) {
        return Splitter::split(from, from, terms).of[part][0];
    }

    PRIMLET_INLINE static vfloat weights(const std::byte* first, const std::byte* second) {
        return Splitter::split(first, second, {}).of[0][0];
    }
};

template <class Splitter>
[[gnu::flatten]] void split_panel(const widen_args& given) {
    const widen_args args = given;
    const Splitter own{args.type};
    code_terms terms{.zero_points = args.zero_points.data};
    for (std::int64_t first = 0; first < args.depth; first += args.group, terms.zero_points += args.zero_points.stride)
        for (std::int64_t k = first; k < smaller(first + args.group, args.depth); k += Splitter::depth)
            for (std::int64_t vector = 0; vector < args.width / lanes; ++vector)
                split_vector(own,
                             {args.from.data + k / Splitter::depth * Splitter::packed_rows * args.from.stride +
                                  vector * Splitter::vector_stride,
                              args.from.stride},
                             args.depth - k, terms.of_vector(vector),
                             {args.to.data + k / 2 * args.to.stride + vector * vector_bytes, args.to.stride}, 0);
}

template <summed How, class Splitter>
constexpr auto rows_for() {
    kernel row = splitting_row<Splitter>(1);
    row.groups = How == summed::in_groups ? usual_groups : group_lengths{};
    row.cost = 0.6F;
    kernel widened = with_tiles<pair_product, tile_sizes::widened, How>(row);
    widened.widen = split_panel<Splitter>;
    widened.panel_width = Splitter::panel_width;
    // As in f32, FP8 and floats in groups are always widened.
    if constexpr (std::is_same_v<Splitter, fp8_splitter> || (How == summed::in_groups && !Splitter::reads_codes)) {
        return widened;
    } else {
        kernel in_registers = with_tiles<split_in_registers<Splitter>, tile_sizes::few_rows, How>(row);
        in_registers.limits = {.most_rows = 16, .depth_multiple = Splitter::packed_rows};
        return std::array{in_registers, widened};
    }
}

template <summed How, class... Splitters>
constexpr auto rows_for(splitters<Splitters...> /*all*/) {
    return join_rows(rows_for<How, Splitters>()...);
}

using narrow_floats = splitters<f16_splitter<1>, bf16_splitter, fp8_splitter>;

constexpr auto rows =
    join_rows(with_tiles<pair_product>({.src = src_form::bf16, .format = &formats::bf16, .cost = 0.6F}),
              rows_for<summed::at_once, f32_splitter<1>>(), rows_for<summed::at_once>(narrow_floats{}),
              rows_for<summed::in_groups>(narrow_floats{}), rows_for<summed::in_groups>(code_splitters{}));
constinit const kernel_table kernels = table_of("avx512_bf16", rows, rescale_tile);

} // namespace primlet::cpu::gemm::PRIMLET_TIER
