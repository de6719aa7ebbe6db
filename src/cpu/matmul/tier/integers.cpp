// The exact integer products without VNNI. x86's multiply of bytes saturates, so those of 8 bits are widened to 16.
#include "cpu/matmul/tier/families.hpp"
#include "cpu/simd/dot.hpp"

namespace primlet::cpu::PRIMLET_TIER {
namespace {

struct s16_product : whole_words<vint, 2> {
    PRIMLET_INLINE static void add(vint& sum, vint src, vint weights) { add_s16_pairs(sum, src, weights); }
};

/// A part is one field from each half of a word, which is why src is in the order 0, 2, 1, 3.
template <int Bits>
struct widened_product : cut_words<s16_product, 16 / Bits> {
    PRIMLET_INLINE static vint weights(const std::byte* from, int part, const float* /*zero_points*/) {
        const int first = part % 2 * 8 + part / 2 * 4;
        return bits_as<vint>(bits_as<vshort>(load_raw<raw<std::uint16_t>>(from) << (16 - Bits - first)) >> (16 - Bits));
    }
};

#if PRIMLET_TIER_WIDTH > 128

/// Nibbles are small enough for that multiply, and for a run of 32 to be summed in 16 bits.
struct short_sum_product : whole_words<vint, 4> {
    PRIMLET_INLINE static void add(vint& sum, vint src, vint weights) { add_byte_pairs(sum, weights, src); }
    PRIMLET_INLINE static vfloat total(vint sum) { return to_float(dot_halves(sum, 1)); }
};

constexpr product_kernels by_nibbles =
    widening<unsigned_nibbles<short_sum_product>, short_sum_product, summed::in_runs>(src_form::s8, 0.35F, 8, 32);

#else

constexpr product_kernels by_nibbles = widening<widened_product<4>, s16_product, summed::in_runs>(src_form::s16, 0.6F);

#endif

} // namespace

constinit const integer_kernels integer_gemm{
    widening<widened_product<8>, s16_product>(src_form::s16, 0.6F),
    widening<widened_product<8>, s16_product, summed::in_runs>(src_form::s16, 0.7F), by_nibbles};

} // namespace primlet::cpu::PRIMLET_TIER
