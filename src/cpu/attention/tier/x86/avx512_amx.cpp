// Attention in bf16 on AMX. A weight rounded to bf16 would be off by 2^-8, so each is a word of two: its nearest bf16,
// and what that leaves. A word of the values holds one value twice.
#include "cpu/attention/tier/online_softmax.hpp"
#include "cpu/simd/raw.hpp"
#include "cpu/simd/x86/amx_tile.hpp"

namespace primlet::cpu::attention::PRIMLET_TIER {
namespace {

using vword = raw<std::uint32_t>;

constexpr std::uint32_t high_half = 0xFFFF0000;

PRIMLET_INLINE vfloat in_two_parts(vfloat weight) {
    constexpr std::uint32_t half_unit = 0x8000;
    const vword nearest = (bits_as<vword>(weight) + half_unit) & high_half;
    return bits_as<vfloat>(nearest | (bits_as<vword>(weight - bits_as<vfloat>(nearest)) + half_unit) >> 16);
}

[[gnu::flatten]] void double_values(gemm::dense_rows<float> values, std::int64_t rows, std::int64_t keys) {
    for (; rows > 0; --rows, values.data += values.stride)
        for (std::int64_t key = 0; key < keys; key += lanes) {
            const vfloat value = load_up_to(values.data + key, keys - key);
            // The second part of a weight has either sign, and would turn an infinity into NaN.
            const vfloat finite = xsimd::select(xsimd::isinf(value), vfloat(0.0F), value);
            store_raw(values.data + key, bits_as<vword>(value) | bits_as<vword>(finite) >> 16);
        }
}

/// Calls after_steps(row) while AMX is busy with the tile that starts there.
template <class AfterSteps>
PRIMLET_INLINE void multiply(const strip_product product, bool adds, AfterSteps after_steps) {
    const std::int64_t stride = product.left.stride * gemm::word_bytes;
    for (std::int64_t row = 0; row < product.rows; row += tile_side) {
        matrix_tile<operands::bf16, kept::weights> tile{product.rows - row > amx_rows ? tile_side : amx_rows,
                                                        product.width, stride};
        float* const sums = product.sums + row * product.width;
        tile.start(adds ? sums : nullptr);
        for (std::int64_t word = 0; word < product.words; word += amx_rows)
            tile.add_step(reinterpret_cast<const std::byte*>(product.left.data + word) + row * stride,
                          reinterpret_cast<const std::byte*>(product.panel + word * product.width));
        after_steps(row);
        tile.store(sums);
    }
}

[[gnu::flatten]] void score(const strip_product& given, float scale) {
    const strip_product product = given;
    float* next = product.sums;
    const auto scale_up_to = [&](std::int64_t row) {
#pragma GCC unroll 4
        for (; next < product.sums + row * product.width; next += lanes)
            store(next, load(next) * scale);
    };
    multiply(product, false, scale_up_to);
    scale_up_to(product.rows);
}

[[gnu::flatten]] void update_softmax(const softmax_args& args) {
    online_softmax(args, [](vfloat weight) { return in_two_parts(weight); });
    for (std::int64_t at = args.keys * args.width; at % (amx_rows * args.width) != 0; at += lanes)
        store(args.scores + at, vfloat(0.0F));
}

[[gnu::flatten]] void add_values(const strip_product& given, const float* factors) {
    const strip_product product = given;
    for (std::int64_t column = 0; factors != nullptr && column < product.width; column += lanes)
        if (const vfloat factor = load(factors + column); xsimd::any(factor != vfloat(1.0F)))
            for (std::int64_t at = column; at < product.rows * product.width; at += product.width)
                store(product.sums + at, load(product.sums + at) * factor);
    multiply(product, factors != nullptr, [](std::int64_t /*row*/) {});
}

void claim() { claim_registers(amx_rows, amx_row_bytes); }
void release() { release_registers(); }

} // namespace

constinit const matrix_kernels matrix{claim, release, double_values, score, update_softmax, add_values};

} // namespace primlet::cpu::attention::PRIMLET_TIER
