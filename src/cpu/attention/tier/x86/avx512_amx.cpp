// Attention on AMX, whose products are sums of those of bf16 terms.
#include "cpu/attention/tier/strips.hpp"
#include "cpu/attention/tier/x86/amx_operands.hpp"

namespace primlet::cpu::attention::PRIMLET_TIER {
namespace {

/// sums = left * panel, or that added to the sums. AMX rounds the rows up to a multiple of 16.
struct strip_product {
    const gemm::term_products& terms;
    const float* left;
    std::int64_t rows;
    std::int64_t left_steps; ///< How many the layout of `left` has room for.
    std::int64_t steps;
    const float* panel;
    std::int64_t width;
    float* sums;
    bool adds;
};

PRIMLET_INLINE void multiply(const strip_product product) {
    const std::int64_t panel_part = amx_rows * product.width;
    const std::int64_t left_step = product.terms.src_terms * left_part;
    const std::int64_t panel_step = product.terms.weights_terms * panel_part;
    for (std::int64_t row = 0; row < product.rows; row += tile_side) {
        matrix_tile<operands::bf16, kept::weights> tile{product.rows - row > amx_rows ? tile_side : amx_rows,
                                                        product.width, amx_row_bytes};
        const float* const left = product.left + row / tile_side * product.left_steps * left_step;
        float* const sums = product.sums + row * product.width;
        tile.start(product.adds ? sums : nullptr);
        for (std::int64_t step = 0; step < product.steps; ++step)
            tile.add_step(reinterpret_cast<const std::byte*>(left + step * left_step),
                          reinterpret_cast<const std::byte*>(product.panel + step * panel_step), product.terms,
                          left_part * gemm::word_bytes, panel_part * gemm::word_bytes);
        tile.store(sums);
    }
}

/// Turns a column of scores into one of the panel of weights, and returns their sum. That is taken in order, so that
/// hidden keys at the end change no bit.
template <int Terms>
PRIMLET_INLINE vfloat weigh_column(float* scores, std::int64_t keys, std::int64_t width, vfloat max, float scale,
                                   float* panel) {
    constexpr int together = 4;
    const std::int64_t part = amx_rows * width;
    const auto words_of = [&](std::uint64_t key) {
        return panel + key / step_depth * Terms * part + key % step_depth / 2 * width;
    };
    for (; keys % together != 0; ++keys)
        store(scores + keys * width, vfloat(minus_infinity));

    vfloat sum(0.0F);
    for (std::int64_t key = 0; key < keys; key += together) {
        vfloat terms[together][Terms];
        for_each_of<together>([&](int index) {
            const vfloat weight = quick_exp((load(scores + (key + index) * width) - max) * scale);
            split(weight, gemm::term_gain, terms[index]);
            // One term is so coarse that the sum should be of what the values are really multiplied by.
            sum = Terms == 1 ? mul_add(terms[index][0], vfloat(1 / gemm::term_gain), sum) : sum + weight;
        });
        for_each_of<together / 2>([&](int pair) {
            for_each_of<Terms>([&](int term) {
                store(words_of(key) + pair * width + term * part,
                      pair_lanes(terms[2 * pair][term], terms[2 * pair + 1][term]));
            });
        });
    }
    for (; keys % step_depth != 0; keys += 2)
        for_each_of<Terms>([&](int term) { store(words_of(keys) + term * part, vfloat(0.0F)); });
    return sum;
}

/// One step of the online softmax for a column. The weights are relative to the max so far, so that AMX can add their
/// products straight to the totals.
template <int Terms>
PRIMLET_INLINE void update_column(const split_block& block, const strip_args& strip, std::int64_t column,
                                  float* weights) {
    const vfloat earlier_max = load(strip.maxes + column);
    const vfloat max = find_scores(strip, column, block.first_scale, earlier_max);
    const vfloat sum =
        weigh_column<Terms>(strip.scores + column, strip.keys, strip.width, max, block.last_scale, weights + column);
    const vfloat factor = quick_exp((earlier_max - max) * block.last_scale);
    store(strip.maxes + column, max);
    store(strip.sums + column, mul_add(load(strip.sums + column), factor, sum));
    if (!strip.is_first && xsimd::any(factor != vfloat(1.0F)))
        for (std::int64_t at = column; at < block.value_size * strip.width; at += strip.width)
            store(strip.totals + at, load(strip.totals + at) * factor);
}

[[gnu::flatten]] void add_block(const split_block& given_block, const strip_args& given) {
    // The weights overwrite the scores, which saves room in L1. The scores start so far on that each is read by then.
    const split_block block = given_block;
    const term_plan& terms = given_block.terms;
    float* const weights = given.scores;
    strip_args strip = given;
    strip.scores += (terms.values.weights_terms - 1) * 3 * amx_rows * strip.width;

    const std::int64_t steps = steps_in(block.size);
    const std::int64_t skipped_words = strip.skipped_keys / step_depth * left_part;
    multiply({terms.scores, block.keys + skipped_words * steps * terms.scores.src_terms, strip.keys, steps, steps,
              strip.queries, strip.width, strip.scores, false});
    gemm::with_terms(terms.values.weights_terms, [&]<int Terms>() {
        for (std::int64_t column = 0; column < strip.width; column += lanes)
            update_column<Terms>(block, strip, column, weights);
    });
    multiply({terms.values, block.values + skipped_words * terms.values.src_terms, block.value_size,
              steps_in(key_block), steps_in(strip.keys), weights, strip.width, strip.totals, !strip.is_first});
}

void claim(void* earlier) { store_raw(earlier, claim_registers(amx_rows, amx_row_bytes)); }

void release(const void* earlier) {
    register_shapes shapes;
    __builtin_memcpy(static_cast<void*>(&shapes), earlier, sizeof shapes);
    return_registers(shapes);
}

} // namespace

constinit const matrix_kernels matrix{claim, release, split_queries, split_keys, split_values, add_block};

} // namespace primlet::cpu::attention::PRIMLET_TIER
