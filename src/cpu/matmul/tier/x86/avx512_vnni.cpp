// The integer products with VNNI, which multiplies unsigned bytes by signed ones.
//
// Making one side unsigned adds a multiple of the other side's sum. Over all of K, src is the unsigned one, as the
// weights' sums are packed with them. In runs the weights are, as their sums would add too many bytes.
#include "cpu/matmul/tier/families.hpp"
#include "cpu/simd/dot.hpp"

namespace primlet::cpu::PRIMLET_TIER {
namespace {

struct unsigned_src : whole_words<vint, 4> {
    static constexpr bool takes_ragged_src = true;

    PRIMLET_INLINE static void add(vint& sum, vint src, vint weights) { add_byte_quads(sum, src, weights); }
};

struct unsigned_weights : whole_words<vint, 4> {
    PRIMLET_INLINE static void add(vint& sum, vint src, vint weights) { add_byte_quads(sum, weights, src); }
};

struct unsigned_bytes : unsigned_weights {
    PRIMLET_INLINE static vint weights(const std::byte* from, int /*part*/, const float* /*zero_points*/) {
        return bits_as<vint>(load_raw<vbyte>(from) ^ 0x80);
    }
};

} // namespace

constinit const integer_kernels integer_gemm{
    {src_form::u8, &family_of<unsigned_src, tile_sizes::usual>, nullptr, nullptr, 0.25F},
    widening<unsigned_bytes, unsigned_weights, summed::in_runs>(src_form::s8, 0.35F, 128),
    widening<unsigned_nibbles<unsigned_weights>, unsigned_weights, summed::in_runs>(src_form::s8, 0.35F, 8)};

} // namespace primlet::cpu::PRIMLET_TIER
