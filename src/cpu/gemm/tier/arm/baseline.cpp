// The rows of plain NEON: those in f32, and exact integer products that multiply in 16 bits.
#include "cpu/gemm/tier/arm/lane_walk.hpp"
#include "cpu/gemm/tier/floats.hpp"

namespace primlet::cpu::gemm::PRIMLET_TIER {

/// Every row takes the first step before any takes the second, which would otherwise wait for it.
struct s16_planes : whole_words<vint, 2> {
    static constexpr bool takes_two_steps = true;

    PRIMLET_INLINE static void add(vint& sum, auto src, vint weights) { add_s16_firsts(sum, src, weights); }
    PRIMLET_INLINE static void add_second(vint& sum, auto src, vint weights) { add_s16_seconds(sum, src, weights); }
};

/// A part is bytes 0 and 2 of each word, or 1 and 3, as src_form::s16 has them. TBL puts each in the high half of its
/// place, and a shift extends its sign.
template <int Bits>
struct planes_from_codes : cut_words<s16_planes, 16 / Bits> {
    PRIMLET_INLINE static vint weights(const std::byte* from, int part, code_terms /*terms*/) {
        const vint bytes = Bits == 4 && part < 2 ? raised_nibbles(load_raw<vint>(from), false) : load_raw<vint>(from);
        const vshort order = (vshort{0, 4, 8, 12, 2, 6, 10, 14} + static_cast<std::int16_t>(part % 2)) << 8;
        return bits_as<vint>(bits_as<vshort>(vqtbl1q_u8(bits_as<uint8x16_t>(bytes), bits_as<uint8x16_t>(order))) >>
                             (16 - Bits));
    }
};

template <int Bits, summed How>
constexpr auto integer_rows = widening<planes_from_codes<Bits>, s16_planes, How>(
    {.src = src_form::s16,
     .format = Bits == 8 ? &formats::int8 : &formats::int4,
     .groups = How == summed::in_groups ? usual_groups : group_lengths{}});

constexpr auto rows = join_rows(
    f32_rows, integer_rows<8, summed::at_once>, integer_rows<8, summed::in_groups>, integer_rows<4, summed::in_groups>,
    block_code_rows<planes_from_codes<8>, s16_planes>(integer_rows<8, summed::in_groups>[1]));
constinit const kernel_table kernels = table_of("baseline", rows);

} // namespace primlet::cpu::gemm::PRIMLET_TIER
